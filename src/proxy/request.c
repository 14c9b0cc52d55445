#include "request.h"

#include "forward.h"
#include "judge.h"

struct examination {
    struct client *client;
    struct request *request;
    bool parsed_unnamed;
};

static void add_effects(struct request *request, uint32_t effects, uint32_t expected)
{
    request->effects |= effects;
    request->expected |= expected;
}

static void add_statement(struct examination *examination, struct bytes text, const struct sql_shape *shape)
{
    struct judgement judgement = judge(examination->client, text, shape);
    add_effects(examination->request, judgement.effects, judgement.expected);
    examination->request->history = history_slot(judgement.history);
    examination->request->statements++;
}

static void examine_text(struct examination *examination, struct reader *reader, bool first)
{
    struct bytes text = reader_text(reader);
    struct client *client = examination->client;
    struct sql_shape shape = first ? forward_shape(client, text) : sql_scan(text, client->dialect);
    add_statement(examination, text, &shape);
}

static void examine_bind(struct examination *examination, struct reader *reader)
{
    const struct client *client = examination->client;
    reader_text(reader);
    const char *name = reader_cstring(reader);
    if (name[0] == '\0' && examination->parsed_unnamed)
        return;
    const struct prepared *prepared = name[0] ? prepared_find(client->prepared, name) : NULL;
    const struct statement *statement = prepared ? prepared->statement : name[0] ? NULL : client->unnamed;
    if (statement != NULL)
        add_statement(examination, statement_text(statement), &statement->shape);
    else
        add_effects(examination->request, SQL_ANYTHING, 0);
}

static void examine_message(struct examination *examination, const struct message *message, bool first)
{
    struct reader reader = reader_over(message_body(message));
    switch (message->type) {
    case 'P':
        examination->parsed_unnamed |= reader_text(&reader).size == 0;
        examine_text(examination, &reader, first);
        break;
    case 'Q':
        examine_text(examination, &reader, first);
        break;
    case 'B':
        examine_bind(examination, &reader);
        break;
    case 'F':
        add_effects(examination->request, SQL_ANYTHING, 0);
        break;
    default:
        break;
    }
}

void request_examine(struct client *client)
{
    struct request *request = &client->exchange->request;
    *request = (struct request){.has_shape = request->has_shape, .shape = request->shape};
    struct examination examination = {client, request, false};
    struct bytes input = stream_input(&client->stream);
    size_t size = 0;
    struct message message;
    for (int i = 0; i < MAX_EXAMINED_MESSAGES && message_peek(bytes_after(input, size), &message) &&
                    message_valid(&message, MAX_STATEMENT_SIZE) && message_complete(&message);
         i++) {
        examine_message(&examination, &message, i == 0);
        request->types[i] = message.type;
        size += message.size;
        if (message.type == 'S' || message.type == 'Q' || message.type == 'F') {
            request->size = (uint32_t)size;
            return;
        }
    }
}
