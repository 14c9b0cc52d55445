#include "dialogue.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "wire/writer.h"

/* A directory counts by its inode, as it can have several names, and one name can be several directories in
 * as many mount namespaces. listen_addr counts only where nothing else tells two processes apart, so that a
 * takeover can change it. */
static uint64_t hash_of_place(const struct config_settings *settings)
{
    struct stat directory;
    if (settings->unix_socket_dir != NULL && stat(settings->unix_socket_dir, &directory) == 0) {
        uint64_t identity[] = {directory.st_dev, directory.st_ino};
        return hash_with_seed(0, identity, sizeof identity);
    }
    const char *place = settings->unix_socket_dir ? settings->unix_socket_dir : settings->listen_addr.text;
    return place ? hash_with_seed(0, place, strlen(place)) : 0;
}

struct endpoint meeting_point(const struct config_settings *settings)
{
    char *name = xasprintf("@pgcarpool-takeover/%016" PRIx64, hash_of_place(settings));
    struct endpoint endpoint;
    endpoint_unix(&endpoint, name, settings->listen_port);
    free(name);
    return endpoint;
}

struct address peer_of(int fd)
{
    struct address peer = {.family = AF_UNIX};
    address_identify_peer(&peer, fd);
    return peer;
}

uint64_t lease_interval(void)
{
    pthread_mutex_lock(&registry.lock);
    uint64_t pools = HASH_COUNT(registry.pools);
    pthread_mutex_unlock(&registry.lock);
    return MAX(MILLISECONDS(2), 10 * pools);
}

static void put_drain(void *out, const char *name, int port)
{
    put_cstring(out, name);
    put_u32(out, (uint32_t)port);
}

static void lift_drain(void *context, const char *name, int port)
{
    (void)context;
    clusters_set_drained(name, port, false);
}

static void apply_drains(struct reader *in)
{
    clusters_each_drained(lift_drain, NULL);
    for (const char *name; (name = reader_cstring(in))[0] != '\0';)
        clusters_set_drained(name, (int)reader_u32(in), true);
}

void put_lease_report(struct buffer *out, const struct lease_report *report)
{
    put_u32(out, (uint32_t)report->inside_change);
    put_u32(out, (uint32_t)report->outside_change);
    put_u32(out, (uint32_t)report->demand.clients);
    put_u32(out, (uint32_t)report->demand.busy);
    put_u64(out, report->demand.waiting_since);
}

struct lease_report read_lease_report(struct reader *in)
{
    struct lease_report report = {.inside_change = (int32_t)reader_u32(in)};
    report.outside_change = (int32_t)reader_u32(in);
    report.demand.clients = (int32_t)reader_u32(in);
    report.demand.busy = (int32_t)reader_u32(in);
    report.demand.waiting_since = reader_u64(in);
    return report;
}

static void put_state(struct buffer *out)
{
    clusters_each_drained(put_drain, out);
    put_cstring(out, "");
    put_byte(out, registry.paused_at != 0);
    pthread_mutex_lock(&registry.lock);
    for (const struct database *database = registry.databases; database != NULL;
         database = database->hh.next) {
        if (database->paused_at == 0 && !database->disabled)
            continue;
        put_cstring(out, database->name);
        put_byte(out, database->paused_at != 0);
        put_byte(out, database->disabled);
    }
    pthread_mutex_unlock(&registry.lock);
}

struct letter *state_letter(void)
{
    struct letter *letter =
        letter_new(LETTER_STATE, registry.shutdown | (is_superseded() ? STATE_SUPERSEDED : 0));
    put_state(&letter->body);
    return letter;
}

static void apply_state(struct reader in)
{
    uint64_t now = worker_now();
    workers_halt(NULL);
    apply_drains(&in);
    registry.paused_at = reader_byte(&in) ? now : 0;
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next) {
        database->paused_at = 0;
        database->disabled = false;
    }
    while (in.left.size > 0 && !in.failed) {
        struct database *database = registry_database(reader_cstring(&in));
        bool paused = reader_byte(&in), disabled = reader_byte(&in);
        if (database != NULL) {
            database->paused_at = paused ? now : 0;
            database->disabled = disabled;
        }
    }
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next)
        pool_call_lanes(pool);
    workers_resume();
}

enum shutdown_mode state_adopt(const struct letter *letter)
{
    static struct buffer adopted;
    struct bytes state = buffer_bytes(&letter->body);
    if (!bytes_equal(buffer_bytes(&adopted), state)) {
        buffer_free(&adopted);
        buffer_append_bytes(&adopted, state);
        apply_state(reader_over(state));
    }
    uint8_t mode = (uint8_t)letter->token;
    return mode <= SHUTDOWN_WAIT_FOR_SERVERS ? (enum shutdown_mode)mode : SHUTDOWN_NONE;
}
