/* What operators have paused, disabled and drained, which holds for both processes. */
#include "dialogue.h"
#include "wire/writer.h"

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
