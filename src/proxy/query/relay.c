/* A server's replies: each goes to its client, to the pooler or nowhere, by the purpose of what it answers.
 */
#include "relay.h"

#include "caching/caching.h"
#include "exchange.h"
#include "forward.h"
#include "link.h"
#include "listening/hub.h"
#include "listening/subscriptions.h"
#include "prelude.h"
#include "routing/rejections.h"
#include "routing/retry.h"
#include "routing/route.h"
#include "servers/roles.h"
#include "sharing/ride.h"
#include "statements/commands.h"
#include "statements/prepared.h"
#include "upkeep/errand.h"

enum {
    MAX_INSPECTED_SIZE = 1024 * 1024, /* longer messages for a client pass through unread */
    MAX_OWN_REPLY_SIZE = MAX_READ_BACK_SIZE,
    MAX_REPORTED_SIZE = 2 * MAX_SETTINGS_SIZE,
};

const struct error too_many_parameters = {
    .code = SQLSTATE_LIMIT_EXCEEDED,
    .message = "the server reports too many parameters",
};

static const struct purpose_rules rules[PURPOSES] = {
    [FOR_CLIENT] = {SHOWN},
    [FOR_NOBODY] = {HIDDEN},
    [FOR_HELP] = {ERRORS_SHOWN},
    [FOR_REPLAY_SETTING] = {ERRORS_SHOWN, replay_reply},
    [FOR_REFUSAL] = {HIDDEN, refusal_reply, refusal_ended},
    [FOR_RIDER] = {HIDDEN},
    [FOR_PRELUDE] = {HIDDEN, prelude_reply, prelude_ended},
    [FOR_PRELUDE_SETTING] = {HIDDEN, prelude_reply, prelude_ended},
    [FOR_ERRAND] = {HIDDEN, errand_reply},
    [FOR_EVICTION] = {ERRORS_SHOWN, NULL, eviction_ended},
    [FOR_PARSE] = {SHOWN, NULL, parse_ended},
    [FOR_REPLAY] = {ERRORS_SHOWN, replay_reply, parse_ended},
    [FOR_DESCRIPTION] = {ERRORS_SHOWN, description_reply, description_ended},
    [FOR_LEARNING] = {HIDDEN, description_reply, description_ended},
    [FOR_SESSION_PARSE] = {SHOWN, NULL, session_parse_ended},
    [FOR_REVIEW] = {HIDDEN, review_reply},
    [FOR_RENAMED] = {SHOWN, renamed_reply},
    [FOR_CLOSE] = {SHOWN, NULL, close_ended},
    [FOR_UNNAMED] = {SHOWN, NULL, unnamed_ended},
    [FOR_COMMANDS] = {SHOWN, commands_reply, commands_ended},
};

static void end_entry(struct server *server, const struct owed *entry, enum outcome outcome)
{
    if (rules[entry->purpose].ended != NULL)
        rules[entry->purpose].ended(server, entry, outcome);
}

void relay_drop_all(struct server *server)
{
    for (struct owed entry; replies_take(&server->replies, &entry);)
        end_entry(server, &entry, SKIPPED);
}

static void show(struct server *server, struct bytes bytes)
{
    struct client *client = server->client ? server->client : server->ride.streaming_to;
    if (client != NULL)
        client_show(client, bytes);
}

static const struct purpose_rules *first_rules(const struct server *server)
{
    return &rules[server->replies.count > 0 ? replies_at(&server->replies, 0)->purpose : FOR_CLIENT];
}

bool relay_shows_next(const struct server *server)
{
    return first_rules(server)->visibility == SHOWN;
}

static void fail_out_of_step(struct server *server, const char *message)
{
    server_lost(server, &(struct error){.code = SQLSTATE_PROTOCOL_VIOLATION, .message = message});
}

static bool has_reported_too_much(const struct backend *backend)
{
    size_t count = 0;
    for (struct setting each = {0}; settings_next(backend->reported, &each);)
        count++;
    return count > MAX_REPORTED_PARAMETERS || settings_size(backend->reported) > MAX_REPORTED_SIZE;
}

void relay_note_parameter(struct server *server, struct bytes body)
{
    struct reader reader = reader_over(body);
    const char *name = reader_cstring(&reader), *value = reader_cstring(&reader);
    if (!reader_finished(&reader))
        fail_out_of_step(server, "unexpected packet from server");
    else if (strcmp(name, IN_HOT_STANDBY) == 0)
        roles_note(server, value);
    else
        settings_replace(&server->backend.reported, settings_with(server->backend.reported, name, value));
    if (has_reported_too_much(&server->backend))
        server_fail(server, &too_many_parameters);
}

/* The client learns of changes with its ReadyForQuery, as it would from PostgreSQL, because those that
 * the pooler made for other clients are reported only then too. */
static bool take_unasked(struct server *server, const struct message *message)
{
    if (message->type == 'S') {
        relay_note_parameter(server, message_body(message));
        return false;
    }
    /* It tells of a commit, wherever that was made. */
    if (message->type == 'A' && registry.has_clusters)
        route_note_write(server_pool(server)->key.database);
    if (message->type == 'A' && server->hub != NULL)
        hub_notified(server->hub, message);
    if (message->type == 'A')
        return server->client != NULL && subscriptions_want_from_server(server, message);
    return relay_shows_next(server);
}

static void note_tag(struct server *server, struct bytes body, bool by_client)
{
    struct reader reader = reader_over(body);
    const char *tag = reader_cstring(&reader);
    if (tag[0] == 'D' && (strcmp(tag, "DISCARD ALL") == 0 || strcmp(tag, "DEALLOCATE ALL") == 0)) {
        server->backend.discarded |= tag[1] == 'I';
        prepared_all_deallocated(server, by_client);
    }
    if (by_client)
        link_command_complete(server, tag);
}

/* Returns whether the message is to be shown as it is. */
static bool take_reply(struct server *server, const struct owed *entry, const struct message *message)
{
    const struct purpose_rules *rule = &rules[entry->purpose];
    bool shown = server->client != NULL &&
                 (rule->visibility == SHOWN || (rule->visibility == ERRORS_SHOWN && message->type == 'E'));
    if (shown && message->type == 'E') {
        server->client->exchange->undone = true;
        meter_count(server->seat.lane, COUNT_SERVER_ERRORS);
    }
    if (!message_complete(message))
        return shown;
    if (message->type == 'C')
        note_tag(server, message_body(message), shown);
    if (rule->reply != NULL && rule->reply(server, entry, message))
        return false;
    if (message->type == 'G' && !shown)
        fail_out_of_step(server, "unexpected COPY from server");
    return shown;
}

bool relay_is_fatal(struct server *server, const struct message *message)
{
    if (message->type != 'E' || !message_complete(message))
        return false;
    struct error error = error_parse(message_body(message));
    if (!error_ends_session(&error) && server->replies.count > 0)
        return false;
    /* Replies come in order, so behind an unconfirmed prelude nothing of the client's has run. */
    if (server->prelude_left > 0)
        prelude_failed(server, &error, false);
    else
        server_lost(server, &error);
    return true;
}

static bool is_status(struct bytes body)
{
    return body.size == 1 && (body.data[0] == 'I' || body.data[0] == 'T' || body.data[0] == 'E');
}

static void take_message(struct server *server, const struct message *message)
{
    if (relay_is_fatal(server, message))
        return;
    if (message->type == 'Z' && !is_status(message_body(message))) {
        fail_out_of_step(server, "unexpected packet from server");
        return;
    }
    struct owed entry = {.purpose = FOR_CLIENT};
    enum reply_match match = replies_received(&server->replies, message->type, &entry);
    if (match == REPLY_UNEXPECTED) {
        fail_out_of_step(server, "unexpected packet from server");
        return;
    }
    if (message->type == 'Z')
        server->replies.status = message_body(message).data[0];

    bool shown = match == REPLY_UNASKED ? take_unasked(server, message) : take_reply(server, &entry, message);
    bool ready = shown && message->type == 'Z';
    if (shown && !ready)
        show(server, message->bytes);
    server->streaming = (uint32_t)(message->size - message->bytes.size);
    server->streaming_hidden = !shown || server->client == NULL;
    if (match == REPLY_FINAL)
        end_entry(server, &entry, message->type == 'E' ? FAILED : CONFIRMED);
    while (replies_take_skipped(&server->replies, &entry))
        end_entry(server, &entry, SKIPPED);
    /* Last, as this may close the client. */
    if (ready)
        link_ready(server);
}

static bool is_row(char type)
{
    return type == 'D' || type == 'd';
}

/* Rows change nothing in the queue, so a run of them goes as it lies. Returns its size. */
static size_t pass_rows(struct server *server, struct bytes input)
{
    size_t size = 0, max_size = (size_t)configured()->max_packet_size;
    struct message row;
    while (message_peek(bytes_after(input, size), &row) && is_row(row.type) &&
           message_valid(&row, max_size)) {
        size += row.bytes.size;
        server->streaming = (uint32_t)(row.size - row.bytes.size);
    }
    server->streaming_hidden = false;
    show(server, bytes_first(input, size));
    return size;
}

bool relay_message_valid(struct server *server, const struct message *message)
{
    bool valid = message_valid(message, (size_t)configured()->max_packet_size);
    if (!valid)
        fail_out_of_step(server, "bad packet header from server: invalid length, or past max_packet_size");
    return valid;
}

static bool holds_tentative_replies(const struct server *server)
{
    const struct client *client = server->client;
    return client != NULL && client->exchange != NULL && client->exchange->retry.is_tentative &&
           server->prelude_left == 0;
}

/* Returns how much of the input it used; 0 if it needs more. */
static size_t take_some(struct server *server, struct bytes input)
{
    if (server->streaming > 0) {
        struct bytes part = bytes_first(input, server->streaming);
        if (!server->streaming_hidden)
            show(server, part);
        server->streaming -= (uint32_t)part.size;
        return part.size;
    }
    if (server->replies.count > 0 && replies_at(&server->replies, 0)->purpose == FOR_RIDER)
        return ride_take_reply(server, input);
    if (holds_tentative_replies(server) && !retry_lets_pass(server, input))
        return 0;
    struct message message;
    if (!message_peek(input, &message) || !relay_message_valid(server, &message))
        return 0;
    const struct purpose_rules *rule = first_rules(server);
    if (is_row(message.type) && rule->visibility == SHOWN && server->replies.count > 0 &&
        !commands_hide_rows(server))
        return pass_rows(server, input);
    bool may_stream = message.size > MAX_INSPECTED_SIZE && (rule->visibility == SHOWN || rule->reply == NULL);
    if (!may_stream && message.size > MAX_OWN_REPLY_SIZE) {
        server_fail(server, &(struct error){.code = SQLSTATE_LIMIT_EXCEEDED,
                                            .message = "a reply to the pooler's own query exceeds 32 MB"});
        return 0;
    }
    if (!message_complete(&message) && !may_stream)
        return 0;
    take_message(server, &message);
    return message.bytes.size;
}

void relay_input(struct server *server)
{
    struct client *client = server->client;
    size_t total = 0;
    roles_cut_if_due(server);
    while (server->state == SERVER_READY) {
        size_t used = take_some(server, stream_input(&server->stream));
        if (used == 0)
            break;
        stream_consume(&server->stream, used);
        total += used;
    }
    if (server->state != SERVER_READY)
        return;
    server->seat.heard_at = worker_now();
    if (client != NULL && client->state == CLIENT_ACTIVE) {
        client->lane->stats.of[STAT_SENT] += total;
        client->exchange->reply_size += total;
    }

    if (server_has_ride(server)) {
        ride_after_input(server);
    } else if (server->errand != NULL && server->replies.count == 0) {
        errand_end(server);
    } else if (client != NULL && client == server->client) {
        stream_pause(&server->stream, client_holds_up_server(client));
        client_proceed(client);
    }
}
