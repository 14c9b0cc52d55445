#include "sequences.h"

#define HOLD_WHEN_ASKED SECONDS(1)
#define HOLD_ON_TRIAL MILLISECONDS(100)
#define HOLD_AFTER_ANSWER MILLISECONDS(5)
/* A client that inserts in a loop renews its hold, and others get a turn after this long. */
#define FAIR_TURN MILLISECONDS(5)

enum {
    TRIALS = 16,
    /* A question may be about an earlier one of a few inserts. */
    MAX_UNASKED_INSERTS = 8,
};

void sequences_note(struct client *client, struct history *history, uint32_t effects)
{
    struct exchange *exchange = client->exchange;
    if (effects & SQL_READS_SEQUENCE) {
        exchange->statements.sequence = SEQUENCE_READ;
        /* A statement that may do anything is no evidence. */
        if (!(effects & SQL_OPAQUE)) {
            client->reads_sequences = true;
            if (client->sequence_writer != 0)
                history_at(client->sequence_writer)->asked_for_value = true;
        }
    }
    if (effects & SQL_ADVANCES_SEQUENCE) {
        exchange->statements.sequence = SEQUENCE_ADVANCED;
        client->sequence_writer = history_slot(history);
    }
}

static uint64_t hold_after_advancing(const struct client *client)
{
    struct history *history = history_at(client->sequence_writer);
    if (history->asked_for_value)
        return HOLD_WHEN_ASKED;
    if (history->vain_holds == TRIALS)
        return client->reads_sequences ? HOLD_ON_TRIAL : 0;
    history->vain_holds++;
    return HOLD_ON_TRIAL;
}

void sequences_conclude(struct server *server)
{
    struct client *client = server->client;
    struct exchange *exchange = client->exchange;
    if (exchange->effects & SQL_ADVANCES_SEQUENCE) {
        server->backend.sequence_owner = client->id;
        client->sequence_server = server->id;
    }
    if (exchange->statements.sequence == SEQUENCE_ADVANCED) {
        uint64_t hold = hold_after_advancing(client);
        if (server->hold_until < worker_now() + hold)
            server->hold_until = worker_now() + hold;
        server->unasked_inserts++;
        server->open_questions++;
        server->seat.is_awaited = hold > 0;
    } else if (exchange->statements.sequence == SEQUENCE_READ) {
        server->open_questions -= server->open_questions > 0;
        if (server->hold_until != 0)
            server->hold_until =
                worker_now() + (server->open_questions > 0 ? HOLD_ON_TRIAL : HOLD_AFTER_ANSWER);
        server->unasked_inserts = 0;
    }
}

bool sequences_are_foreign(const struct server *server, const struct client *client)
{
    uint64_t owner = server->backend.sequence_owner;
    return owner != 0 && (owner != client->id || client->sequence_server != server->id);
}

bool sequences_hold_is_unfair(const struct client *client)
{
    struct server *server = client->server;
    uint32_t expected = client->exchange->request.expected;
    /* Requests between an insert and the question, such as a DEALLOCATE, must not lose the answer. */
    bool starts_afresh =
        (expected & (SQL_ADVANCES_SEQUENCE | SQL_BEGINS)) && !(expected & SQL_READS_SEQUENCE);
    bool question_pending = server->unasked_inserts > 0 && server->unasked_inserts < MAX_UNASKED_INSERTS;
    return server->pins == 0 && starts_afresh && !question_pending &&
           clock_since(worker_now(), server->assigned_at) >= FAIR_TURN &&
           (pool_has_waiters(client->lane->pool) || seat_is_wanted_back(&server->seat, worker_now()));
}
