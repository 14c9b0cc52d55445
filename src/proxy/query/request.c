#include "request.h"

struct examination {
    struct client *client;
    struct request *request;
    bool parsed_unnamed;
    bool is_plain; /* only the unnamed portal, and only a statement that it parses or has prepared */
};

static void add_statement(struct examination *examination, struct bytes text, const struct sql_shape *shape)
{
    struct request *request = examination->request;
    struct judgement judgement = judge(examination->client, text, shape);
    request->effects |= judgement.effects;
    request->expected |= judgement.expected;
    bool is_begin = shape->form != SQL_FORM_OTHER && request->statements == 0;
    request->begins |= is_begin;
    request->begin_modes |= is_begin ? shape->modes : 0;
    request->after_begin |= is_begin ? 0 : judgement.expected;
    request->history = history_slot(judgement.history);
    request->history_key = judgement.history->key.low;
    request->has_comment |= shape->has_comment;
    request->statements++;
}

struct sql_shape request_shape(struct client *client, struct bytes text)
{
    struct request *request = &client->exchange->request;
    if (!request->has_shape)
        request->shape = sql_scan(text, client->dialect);
    request->has_shape = true;
    return request->shape;
}

static void examine_text(struct examination *examination, struct reader *reader, bool first)
{
    struct bytes text = reader_text(reader);
    struct client *client = examination->client;
    struct sql_shape shape = first ? request_shape(client, text) : sql_scan(text, client->dialect);
    add_statement(examination, text, &shape);
}

static void examine_bind(struct examination *examination, struct reader *reader)
{
    const struct client *client = examination->client;
    examination->request->has_portal |= reader_text(reader).size > 0;
    examination->is_plain &= !examination->request->has_portal;
    const char *name = reader_cstring(reader);
    if (name[0] == '\0' && examination->parsed_unnamed)
        return;
    const struct prepared *prepared = name[0] ? prepared_find(client->prepared, name) : NULL;
    const struct statement *statement = prepared ? prepared->statement : name[0] ? NULL : client->unnamed;
    examination->request->prepared = prepared;
    examination->is_plain &= prepared != NULL;
    if (statement != NULL)
        add_statement(examination, statement_text(statement), &statement->shape);
    else
        examination->request->effects |= SQL_ANYTHING;
}

static void examine_target(struct examination *examination, struct reader *reader, char type)
{
    char kind = reader_byte(reader);
    bool own = kind == 'P' || (type == 'D' && examination->parsed_unnamed);
    examination->is_plain &= reader_text(reader).size == 0 && own;
}

static void examine_message(struct examination *examination, const struct message *message, bool first)
{
    struct reader reader = reader_over(message_body(message));
    bool unnamed;
    switch (message->type) {
    case 'P':
        unnamed = reader_text(&reader).size == 0;
        examination->parsed_unnamed |= unnamed;
        examination->request->prepares |= !unnamed;
        examination->is_plain &= unnamed && first;
        examine_text(examination, &reader, first);
        break;
    case 'Q':
        examine_text(examination, &reader, first);
        examination->is_plain &= first && reader_finished(&reader);
        break;
    case 'B':
        examine_bind(examination, &reader);
        break;
    case 'D':
    case 'C':
        examine_target(examination, &reader, message->type);
        break;
    case 'E':
        examination->is_plain &= reader_text(&reader).size == 0;
        examination->request->has_portal |= reader_u32(&reader) != 0;
        break;
    case 'S':
    case 'H':
        examination->is_plain &= message->size == HEADER_SIZE;
        break;
    default:
        examination->request->effects |= message->type == 'F' ? SQL_ANYTHING : 0;
        examination->request->after_begin |= message->type == 'F' ? SQL_ANYTHING : 0;
        examination->is_plain = false;
    }
    examination->is_plain &= !reader.failed && message->size <= (size_t)configured()->max_packet_size;
}

/* One Query, or one Bind that is then executed. */
static bool runs_once(const char *types)
{
    const char *bind = strchr(types, 'B'), *execute = strchr(types, 'E');
    return types[0] == 'Q' || (bind != NULL && execute > bind && strchr(bind + 1, 'B') == NULL);
}

void request_examine(struct client *client)
{
    struct request *request = &client->exchange->request;
    *request = (struct request){
        .has_shape = request->has_shape,
        .shape = request->shape,
        .verified_at = client_database(client)->trust.verified_at,
        .examined_at = worker_now(),
    };
    struct examination examination = {client, request, .is_plain = true};
    struct bytes input = stream_input(&client->stream);
    size_t size = 0;
    struct message message;
    for (int i = 0; i < MAX_EXAMINED_MESSAGES && message_peek(bytes_after(input, size), &message) &&
                    message_valid(&message, MAX_STATEMENT_SIZE) && message_complete(&message);
         i++) {
        examine_message(&examination, &message, i == 0);
        request->types[i] = message.type;
        size += message.size;
        if (message.type != WHOLE_REQUEST && request_ends_with_ready(message.type)) {
            request->size = (uint32_t)size;
            request->is_single =
                examination.is_plain && request->statements == 1 && runs_once(request->types);
            return;
        }
    }
}

void request_reexamine_if_stale(struct client *client)
{
    const struct request *request = &client->exchange->request;
    if (request->verified_at != client_database(client)->trust.verified_at ||
        clock_since(worker_now(), request->examined_at) > MILLISECONDS(100))
        request_examine(client);
}

struct bytes request_text(const struct client *client)
{
    const struct request *request = &client->exchange->request;
    struct bytes input = stream_input(&client->stream), begin = bytes_of("");
    bool has_passed_begin = !request->begins;
    struct message message;
    for (size_t i = 0; (i == 0 || request->types[i] != '\0') && message_peek(input, &message); i++) {
        struct bytes text = message_statement(client, &message);
        if (text.size > 0 && (has_passed_begin || sql_hint(text, client->dialect).size > 0))
            return text;
        begin = begin.size > 0 ? begin : text;
        has_passed_begin |= message.type == 'E';
        input = bytes_after(input, message.bytes.size);
    }
    return begin;
}

bool request_binds_unnamed(const struct request *request)
{
    return request->prepared == NULL && request->statements == 1 && request->types[0] == 'B' &&
           (strcmp(request->types, "BES") == 0 || strcmp(request->types, "BDES") == 0);
}

const struct statement *request_bound_statement(const struct client *client)
{
    const struct request *request = &client->exchange->request;
    return request->prepared                ? request->prepared->statement
           : request_binds_unnamed(request) ? client->unnamed
                                            : NULL;
}

void request_update_unnamed(struct client *client, bool parsed)
{
    const struct request *request = &client->exchange->request;
    struct message first;
    if (request->prepared != NULL || !message_peek(stream_input(&client->stream), &first))
        return;
    struct reader reader = reader_over(message_body(&first));
    reader_text(&reader);
    struct bytes definition = reader.left;
    statement_replace(&client->unnamed,
                      parsed ? statement_new(definition, reader_text(&reader).size, request->shape) : NULL);
}

struct history *request_history(const struct request *request)
{
    struct history *history = history_at(request->history);
    return history != NULL && history->key.low == request->history_key ? history : NULL;
}
