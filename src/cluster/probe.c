#include "probe.h"

#include <stdlib.h>
#include <sys/param.h>

#include "net/lookup.h"
#include "util/log.h"

/* Between the starts of two attempts to connect, however much is failing. */
#define ATTEMPT_PAUSE MILLISECONDS(100)

static void note_error(struct probe *probe, const char *reason)
{
    snprintf(probe->error, sizeof probe->error, "%s", reason);
    probe->is_failing = true;
}

static void end_attempt(struct probe *probe)
{
    struct attempt *attempt = &probe->attempt;
    if (attempt->lookup != NULL)
        lookup_abandon(attempt->lookup);
    line_close(attempt->line);
    *attempt = (struct attempt){.began_at = attempt->began_at, .is_wanted = attempt->is_wanted};
}

static void hang_up(struct probe *probe)
{
    if (probe->line == NULL)
        return;
    line_close(probe->line);
    probe->line = NULL;
    probe->question = QUESTION_NONE;
    probe->doubted_at = 0;
    probe->events->lost(probe);
}

static void find_down(struct probe *probe, const char *reason)
{
    note_error(probe, reason);
    hang_up(probe);
    probe->finding = FOUND_DOWN;
    probe->verified_at = probe->attempt.began_at;
}

/* The host keeps its role: its other connections may be working well. */
static void find_rejection(struct probe *probe, const char *reason)
{
    if (!probe->is_failing || strncmp(probe->error, reason, sizeof probe->error - 1) != 0)
        log_write(LEVEL_WARNING, "host %s:%d refuses the monitor (user \"%s\", database \"%s\"): %s",
                  probe->host->name, probe->host->port, probe->orders->monitoring.user,
                  probe->orders->monitoring.dbname, reason);
    note_error(probe, reason);
    if (probe->finding == FOUND_NOTHING_YET || probe->finding == FOUND_DOWN)
        probe->finding = FOUND_NO_ENTRY;
    probe->attempt.was_rejected = true;
    probe->verified_at = probe->attempt.began_at;
}

static void fail_attempt(struct probe *probe, enum failure failure, const char *reason)
{
    end_attempt(probe);
    if (failure == FAILURE_REJECTED) {
        find_rejection(probe, reason);
    } else if (failure == FAILURE_CLOSED || probe->line == NULL) {
        find_down(probe, reason);
    } else {
        note_error(probe, reason);
        probe->doubted_at = clock_read();
    }
}

static void on_failed(void *owner, struct line *line, enum failure failure, const char *reason)
{
    struct probe *probe = owner;
    if (line == probe->attempt.line) {
        fail_attempt(probe, failure, reason);
    } else {
        snprintf(probe->error, sizeof probe->error, "%s", reason);
        hang_up(probe);
        probe->attempt.is_wanted = true;
    }
    probe->events->stirred(probe);
}

static bool take_status(struct probe *probe, const PGresult *result, uint64_t asked_at)
{
    bool is_standby;
    if (!read_status(result, probe->introduction.layout, &is_standby, &probe->reading))
        return false;
    probe->reading.asked_at = asked_at;
    probe->finding = is_standby ? FOUND_STANDBY : FOUND_PRIMARY;
    return true;
}

static bool take_census(struct probe *probe, const PGresult *result)
{
    struct claim *claims;
    size_t count;
    if (!read_census(result, &claims, &count))
        return false;
    probe->events->counted(probe, claims, count);
    free(claims);
    return true;
}

static bool take_answer(struct probe *probe, const PGresult *result)
{
    enum question question = probe->question;
    probe->question = QUESTION_NONE;
    if (probe->doubted_at != 0 && probe->asked_at >= probe->doubted_at) {
        probe->doubted_at = 0;
        probe->verified_at = probe->attempt.began_at;
    }
    return question == QUESTION_STATUS ? take_status(probe, result, probe->asked_at)
                                       : question != QUESTION_CENSUS || take_census(probe, result);
}

static void adopt_attempt(struct probe *probe)
{
    struct attempt *attempt = &probe->attempt;
    /* An old connection that is not in good order may have reached an earlier run of the server. */
    if (probe->question != QUESTION_NONE || line_has_input(probe->line) ||
        probe->introduction.system != attempt->introduction.system)
        hang_up(probe);
    line_close(probe->line);
    probe->line = attempt->line;
    probe->introduction = attempt->introduction;
    probe->asked_at = attempt->asked_at;
    probe->question = QUESTION_STATUS;
    probe->verified_at = attempt->began_at;
    probe->doubted_at = 0;
    probe->is_failing = false;
    attempt->line = NULL;
    end_attempt(probe);
}

static bool continue_attempt(struct probe *probe, const PGresult *result)
{
    struct attempt *attempt = &probe->attempt;
    if (attempt->asked_at != 0) {
        adopt_attempt(probe);
        return take_answer(probe, result);
    }
    if (!read_introduction(result, &attempt->introduction))
        return false;
    attempt->asked_at = clock_read();
    line_run_prepared(attempt->line, STATUS_STATEMENT);
    return true;
}

static void on_answered(void *owner, struct line *line, const PGresult *result)
{
    struct probe *probe = owner;
    probe->heard_at = clock_read();
    if (line == probe->line ? take_answer(probe, result) : continue_attempt(probe, result))
        probe->events->stirred(probe);
    else
        on_failed(probe, line, FAILURE_REJECTED, "its answer is not that of PostgreSQL");
}

static void on_opened(void *owner, struct line *line)
{
    (void)owner;
    line_send(line, introduction_query);
}

static void dial(struct probe *probe, const char *address)
{
    static const struct line_events events = {on_opened, on_answered, on_failed};
    char name[CLAIM_TEXT_SIZE];
    probe->events->name(probe, name);
    const struct monitoring *login = &probe->orders->monitoring;
    struct libpq_target target = {.host = probe->host->name,
                                  .address = address,
                                  .port = probe->host->port,
                                  .application_name = name,
                                  .user = login->user,
                                  .password = login->password,
                                  .dbname = login->dbname,
                                  .tls = &probe->orders->tls,
                                  .channel_binding = probe->orders->config->settings.server_channel_binding};
    probe->attempt.line = line_open(&target, &events, probe);
}

/* An outage of DNS must not cost working connections, so the last address stays good. */
static void on_looked_up(void *context, const struct endpoint *endpoint, const char *error)
{
    struct probe *probe = context;
    probe->attempt.lookup = NULL;
    if (endpoint != NULL) {
        struct address address = address_of(endpoint, 0);
        address_host(&address, probe->address);
    }
    if (probe->address[0] != '\0') {
        dial(probe, probe->address);
        return;
    }
    char *reason = xasprintf("DNS lookup failed: %s", error);
    fail_attempt(probe, FAILURE_BROKEN, reason);
    free(reason);
    probe->events->stirred(probe);
}

static void begin_attempt(struct probe *probe)
{
    const struct host *host = probe->host;
    struct endpoint endpoint;
    probe->attempt = (struct attempt){.began_at = clock_read(), .is_running = true};
    probe->doubted_at = 0;
    if (endpoint_of_host(&endpoint, host->name, host->port) == HOST_NEEDS_LOOKUP)
        probe->attempt.lookup = lookup_start(host->name, host->port, on_looked_up, probe);
    else
        dial(probe, host_is_unix(host->name) ? NULL : host->name);
}

static void ask(struct probe *probe, enum question question)
{
    probe->question = question;
    probe->asked_at = clock_read();
}

void probe_ask_status(struct probe *probe)
{
    ask(probe, QUESTION_STATUS);
    line_run_prepared(probe->line, STATUS_STATEMENT);
}

void probe_ask_flush(struct probe *probe)
{
    ask(probe, QUESTION_FLUSH);
    line_send(probe->line, flush_query);
}

void probe_ask_census(struct probe *probe, struct claim own)
{
    char *query = census_query(own);
    ask(probe, QUESTION_CENSUS);
    line_send(probe->line, query);
    free(query);
}

void probe_verify(struct probe *probe)
{
    probe->attempt.is_wanted = true;
}

uint64_t probe_patience(const struct probe *probe, uint64_t now)
{
    uint64_t suspect_at = probe->asked_at + probe->orders->monitoring.timeout / 4;
    return probe->question != QUESTION_NONE && now < suspect_at ? suspect_at : UINT64_MAX;
}

/* Counts from the last answer. But if the question came late, the fault was not the host's. */
static uint64_t review_question(struct probe *probe, uint64_t now)
{
    uint64_t timeout = probe->orders->monitoring.timeout;
    uint64_t deadline = MAX(probe->heard_at + timeout, probe->asked_at + timeout / 2);
    if (probe_patience(probe, now) != UINT64_MAX)
        return UINT64_MAX;
    /* It may be only this connection that leads nowhere. */
    bool has_tried = probe->attempt.began_at >= probe->asked_at;
    probe->attempt.is_wanted |= !has_tried;
    if (now < deadline || line_has_input(probe->line))
        return MAX(deadline, now + MILLISECONDS(1));
    if (has_tried && probe->attempt.was_rejected)
        hang_up(probe);
    else
        find_down(probe, "no answer within monitor_timeout");
    return now;
}

static uint64_t review_attempt(struct probe *probe, uint64_t now)
{
    struct attempt *attempt = &probe->attempt;
    uint64_t timeout = probe->orders->monitoring.timeout, deadline = attempt->began_at + timeout;
    if (attempt->lookup != NULL && probe->address[0] != '\0') {
        if (now < attempt->began_at + timeout / 4)
            return attempt->began_at + timeout / 4;
        lookup_abandon(attempt->lookup);
        on_looked_up(probe, NULL, "no answer in time");
    }
    if (now < deadline || line_has_input(attempt->line))
        return MAX(deadline, now + MILLISECONDS(1));
    fail_attempt(probe, FAILURE_BROKEN,
                 attempt->lookup != NULL ? "no answer from DNS within monitor_timeout"
                                         : "no answer within monitor_timeout");
    return now;
}

static uint64_t next_attempt_at(const struct probe *probe, bool is_missed)
{
    const struct attempt *attempt = &probe->attempt;
    if (attempt->began_at == 0)
        return 0;
    if (attempt->is_wanted || (probe->line == NULL && is_missed && !attempt->was_rejected))
        return attempt->began_at + ATTEMPT_PAUSE;
    return probe->line == NULL ? attempt->began_at + MAX(probe->orders->monitoring.interval, ATTEMPT_PAUSE)
                               : UINT64_MAX;
}

uint64_t probe_review(struct probe *probe, bool is_missed, uint64_t now)
{
    if (probe->doubted_at != 0 && probe_is_ready(probe))
        probe_ask_status(probe);
    uint64_t due = probe->question != QUESTION_NONE ? review_question(probe, now) : UINT64_MAX;
    if (!probe->attempt.is_running && now >= next_attempt_at(probe, is_missed))
        begin_attempt(probe);
    uint64_t attempt_due =
        probe->attempt.is_running ? review_attempt(probe, now) : next_attempt_at(probe, is_missed);
    return MIN(due, attempt_due);
}

void probe_close(struct probe *probe)
{
    end_attempt(probe);
    line_close(probe->line);
    probe->line = NULL;
}
