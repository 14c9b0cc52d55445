#include "upkeep.h"

#include "errand.h"
#include "inquiry.h"
#include "query/prelude.h"
#include "refresh.h"
#include "statements/prepared.h"

/* No setting has this value, so one that is recorded with it is always set or reset anew. */
#define UNKNOWN_VALUE "\x01unknown"

static void begin(struct server *server, const struct errand *errand)
{
    seat_enter(&server->seat, SEAT_TESTED);
    errand_begin(server, errand, NULL);
}

static bool succeeded(struct server *server, const char *reason_to_close)
{
    if (server->errand_error != NULL)
        server_log(server, LEVEL_WARNING, "%s: %s", reason_to_close, server->errand_error->message);
    bool in_order = server->errand_error == NULL && server->replies.status == 'I';
    if (!in_order)
        server_close(server, reason_to_close);
    return in_order;
}

static void make_idle(struct server *server)
{
    seat_enter(&server->seat, SEAT_IDLE);
}

void upkeep_refresh(struct server *server)
{
    refresh_if_due(server, make_idle);
}

void upkeep_return(struct server *server)
{
    static const struct errand evicting = {.done = upkeep_return}, inquiring = {.done = make_idle};
    struct copies *copies = &server->backend.copies;
    size_t most = (size_t)configured()->max_prepared_statements;
    if (server->cancel_unknown) {
        server_close(server, "a cancel request may still reach it");
    } else if (copies_count(copies) + copies_doomed_count(copies) > most) {
        begin(server, &evicting);
        copies_trim(copies, most);
        prepared_close_doomed(server);
        server_send_sync(server, FOR_NOBODY);
    } else if (!refresh_if_due(server, make_idle) && !inquire_about_activity(server, &inquiring)) {
        make_idle(server);
    }
}

/* With another server_reset_query, what a session leaves behind is the operator's choice, except for what
 * the next client would be told falsely. */
static void forget_settings(struct server *server)
{
    struct backend *backend = &server->backend;
    struct settings_builder unknown = {0};
    for (struct setting each = {0}; settings_next(backend->held, &each);)
        settings_add(&unknown, each.name, UNKNOWN_VALUE);
    struct settings_diff diff = settings_diff(backend->first_reported, backend->reported);
    for (struct setting change; settings_next_change(&diff, &change);)
        settings_add_lower_case(&unknown, change.name, UNKNOWN_VALUE);
    settings_replace(&backend->held, settings_build(&unknown));
    backend->unreset = true;
}

static void on_reset(struct server *server)
{
    struct backend *backend = &server->backend;
    if (!succeeded(server, "reset query failed"))
        return;
    if (backend->discarded && backend->baseline_pins != 0) {
        server_close(server, "the reset query discarded what connect_query made");
        return;
    }
    if (backend->discarded) {
        settings_replace(&backend->held, NULL);
        backend->sequence_owner = 0;
        backend->unreset = false;
    } else {
        forget_settings(server);
    }
    upkeep_return(server);
}

static void reset(struct server *server, bool after_session)
{
    static const struct errand resetting = {.done = on_reset};
    struct backend *backend = &server->backend;
    if (after_session) {
        /* Its statements went unseen, and may have replaced the pooler's. */
        copies_trim(&backend->copies, 0);
        backend->used_temp = true;
    }
    if (configured()->server_reset_query == NULL) {
        forget_settings(server);
        upkeep_return(server);
        return;
    }
    backend->discarded = false;
    begin(server, &resetting);
    errand_query(server, configured()->server_reset_query, NULL);
}

void upkeep_after_client(struct server *server)
{
    bool after_session = server->in_session;
    server->in_session = false;
    if (after_session ||
        (configured()->server_reset_query_always && configured()->server_reset_query != NULL))
        reset(server, after_session);
    else
        upkeep_return(server);
}

static void on_scrubbed(struct server *server)
{
    if (succeeded(server, "scrub failed"))
        upkeep_return(server);
}

void upkeep_scrub(struct server *server)
{
    static const struct errand scrubbing = {.done = on_scrubbed};
    if (backend_cannot_be_scrubbed(&server->backend)) {
        server_close(server, "a scrub would discard what connect_query made");
        return;
    }
    begin(server, &scrubbing);
    prelude_send_scrub(server);
    server_send_sync(server, FOR_ERRAND);
}

static void on_rolled_back(struct server *server)
{
    if (!succeeded(server, "rollback failed"))
        return;
    if (server->backend.dirty && !server->in_session)
        upkeep_scrub(server);
    else
        upkeep_after_client(server);
}

void upkeep_roll_back(struct server *server)
{
    static const struct errand rolling_back = {.done = on_rolled_back};
    begin(server, &rolling_back);
    if (server->replies.status == 'I' && server->replies.count == 0)
        errand_end(server);
    else
        errand_query(server, "ROLLBACK", NULL);
}

static void on_checked(struct server *server)
{
    server->seat.checked = true;
    if (succeeded(server, "test query failed"))
        make_idle(server);
}

void upkeep_check(struct server *server)
{
    static const struct errand checking = {.done = on_checked};
    begin(server, &checking);
    const char *query = config_check_query(registry.config);
    errand_query(server, query ? query : "", NULL);
}
