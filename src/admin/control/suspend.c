#include "suspend.h"

#include "proxy/client.h"
#include "proxy/server.h"

#define POLL_INTERVAL MILLISECONDS(20)
/* After a suspension, what has arrived in the meantime is read before any timeout is judged. */
#define CATCHING_UP MILLISECONDS(500)

static struct {
    enum {
        SUSPEND_OFF,
        SUSPEND_DRAINING,
        SUSPEND_HELD,
    } state;
    uint64_t began_at;
    struct alarm poll;
    /* Traffic goes on until the halt, so only a client that has been in arrears at every look is waited for.
     * Each worker fills its own list, in order of roster number. */
    struct buffer laggards[MAX_WORKERS];
} suspension;

struct laggard {
    uint32_t number;
    uint64_t id;
};

static bool has_arrears(const struct stream *stream)
{
    return buffer_size(&stream->in) > 0 || buffer_size(&stream->out) > 0;
}

static bool is_drained(const struct client *client)
{
    const struct server *server = client_server(client);
    return client->state != CLIENT_LOGIN && !client_is_waiting(client) && client->discarding == 0 &&
           !has_arrears(&client->stream) &&
           (server == NULL || (server->streaming == 0 && !has_arrears(&server->stream)));
}

static void note_if_lagging(const struct client *client)
{
    if (!is_drained(client))
        buffer_append(&suspension.laggards[worker_index], &(struct laggard){client->number, client->id},
                      sizeof(struct laggard));
}

static void find_laggards(void)
{
    const struct client *client;
    for (uint32_t cursor = 0; (client = roster_next(&client_rosters[worker_index], &cursor)) != NULL;)
        note_if_lagging(client);
}

static void review_laggards(void)
{
    bool too_late = clock_expired(worker_now(), suspension.began_at, configured()->suspend_timeout);
    struct buffer known = suspension.laggards[worker_index];
    suspension.laggards[worker_index] = (struct buffer){0};
    for (struct laggard laggard; buffer_size(&known) > 0; buffer_consume(&known, sizeof laggard)) {
        memcpy(&laggard, buffer_bytes(&known).data, sizeof laggard);
        struct client *client = roster_get(&client_rosters[worker_index], laggard.number);
        if (client == NULL || client->id != laggard.id)
            continue;
        if (!too_late)
            note_if_lagging(client);
        else if (!is_drained(client))
            client_fail_with(client, SQLSTATE_ADMIN_SHUTDOWN, "suspend_timeout");
    }
}

static void try_to_hold(void (*list_laggards)(void))
{
    workers_halt(list_laggards);
    for (unsigned i = 0; i < worker_count; i++) {
        if (buffer_size(&suspension.laggards[i]) > 0) {
            workers_resume();
            alarm_set(&suspension.poll, worker_now() + POLL_INTERVAL);
            return;
        }
    }
    suspension.state = SUSPEND_HELD;
}

static void on_poll(struct alarm *alarm)
{
    (void)alarm;
    try_to_hold(review_laggards);
}

void suspend_begin(void)
{
    suspension.state = SUSPEND_DRAINING;
    suspension.began_at = worker_now();
    alarm_init(&suspension.poll, on_poll);
    try_to_hold(find_laggards);
}

bool suspend_is_on(void)
{
    return suspension.state != SUSPEND_OFF;
}

bool suspend_is_draining(void)
{
    return suspension.state == SUSPEND_DRAINING;
}

static void catch_up(void)
{
    worker_postpone_alarms(worker_now() + CATCHING_UP);
}

void suspend_end(void)
{
    if (suspension.state == SUSPEND_DRAINING) {
        alarm_clear(&suspension.poll);
        for (unsigned i = 0; i < worker_count; i++)
            buffer_free(&suspension.laggards[i]);
    } else if (suspension.state == SUSPEND_HELD) {
        workers_halt(catch_up);
        workers_resume();
        workers_resume(); /* the one that was held */
    }
    suspension.state = SUSPEND_OFF;
}
