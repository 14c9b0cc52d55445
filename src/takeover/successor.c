/* The old process's dealings with the new one. It keeps its listeners open to the end, to carry on with if
 * the new one fails. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dialogue.h"
#include "meeting.h"
#include "proxy/client.h"
#include "wire/writer.h"

/* Console clients that cannot move are no reason to stay for long. */
#define CONSOLE_GRACE SECONDS(1)
/* What has held this process up for so long, such as a frozen machine, may have held up the other too. */
#define OWN_STALL SECONDS(2)

static struct {
    struct conduit *conduit; /* NULL if there is none */
    int pid;
    int pidfd; /* -1 once it is killed, or if it cannot be */
    enum {
        WELCOMED,  /* it has the listeners */
        LEASING,   /* and the limits */
        IN_CHARGE, /* and is getting the connections */
    } stage;
    bool is_superseded; /* by a third process */
    uint64_t heard_at;
    uint64_t reviewed_at;
    uint64_t timeout; /* 0 for none */
    uint64_t in_charge_since;
    enum eviction eviction;
    uint64_t needed_at; /* when this process last had work */
    struct alarm review;
} successor;

bool takeover_has_successor(void)
{
    return successor.conduit != NULL;
}

bool is_superseded(void)
{
    return takeover_has_successor() && successor.stage == IN_CHARGE;
}

bool takeover_is_settled(void)
{
    return takeover_predecessor() == 0 && departures_are_settled() &&
           (successor.conduit == NULL || conduit_is_flushed(successor.conduit));
}

static void send_letter(struct letter *letter)
{
    conduit_send(successor.conduit, letter);
}

/* Pools are only added meanwhile, as nothing is collected. */
static struct pool *next_pool(const struct pool *pool)
{
    pthread_mutex_lock(&registry.lock);
    struct pool *next = pool ? pool->hh.next : registry.pools;
    pthread_mutex_unlock(&registry.lock);
    return next;
}

/* Returns whether any pool has a connection or a client. */
static bool report_leases(void)
{
    bool is_in_use = false;
    for (struct pool *pool = NULL; (pool = next_pool(pool)) != NULL;) {
        struct lease_report report;
        bool is_news = lease_report(pool, worker_now(), &report);
        is_in_use |= report.demand.clients > 0 || report.connections > 0;
        if (!is_news)
            continue;
        struct letter *letter = letter_new(LETTER_LEASE, 0);
        transfer_put_pool(&letter->body, pool);
        put_lease_report(&letter->body, &report);
        send_letter(letter);
    }
    return is_in_use;
}

static void take_amendment(const struct letter *letter)
{
    struct reader in = reader_over(buffer_bytes(&letter->body));
    struct pool *pool = transfer_find_named_pool(&in);
    int granted = (int32_t)reader_u32(&in), target = (int32_t)reader_u32(&in);
    if (pool == NULL)
        return;
    if (reader_finished(&in))
        lease_amend(pool, granted, target);
    pool->holds--;
}

static void close_pidfd(void)
{
    if (successor.pidfd >= 0)
        close(successor.pidfd);
    successor.pidfd = -1;
}

static void part(void)
{
    close_pidfd();
    alarm_clear(&successor.review);
    if (successor.stage == IN_CHARGE)
        departures_end();
    conduit_part(successor.conduit);
    successor.conduit = NULL;
}

static void carry_on(const char *why)
{
    /* The pools are then the third process's, whose limits this one can no longer keep to. */
    if (successor.is_superseded) {
        log_write(LEVEL_WARNING,
                  "takeover: the new process (pid %d) %s, and a third is in charge; shutting down",
                  successor.pid, why);
        part();
        takeover_hooks->shut_down(SHUTDOWN_WAIT_FOR_SERVERS);
        return;
    }
    send_letter(letter_new(LETTER_GIVEN_UP, 0));
    part();
    if (successor.stage != WELCOMED) {
        workers_halt(NULL);
        leases_end();
        workers_resume();
        takeover_hooks->set_in_charge(true);
        takeover_hooks->point_at(getpid());
        meeting_point_return();
    }
    log_write(LEVEL_WARNING, "takeover: the new process (pid %d) %s; carrying on", successor.pid, why);
}

static void on_broken(void)
{
    carry_on("is gone");
}

static bool has_work(void)
{
    return client_count > (int)client_rosters[worker_count].count || !takeover_is_settled() ||
           takeover_hooks->is_busy();
}

static void leave_when_done(bool has_pools_in_use, uint64_t now)
{
    if (has_pools_in_use || has_work()) {
        successor.needed_at = now;
        return;
    }
    if (client_count > 0 && clock_since(now, successor.needed_at) < CONSOLE_GRACE)
        return;
    /* A client that has just been accepted counts only once its worker has got to it. */
    workers_halt(NULL);
    if (!has_work()) {
        log_write(LEVEL_LOG, "takeover: everything is handed over, exiting");
        takeover_hooks->exit(EXIT_SUCCESS);
    }
    workers_resume();
}

static void evict_when_due(uint64_t now)
{
    uint64_t since = successor.in_charge_since, timeout = successor.timeout;
    enum eviction due = clock_expired(now, since, 2 * timeout) ? EVICT_ALL
                        : clock_expired(now, since, timeout)   ? EVICT_IDLE
                                                               : EVICT_NONE;
    if (due != EVICT_NONE && successor.eviction == EVICT_NONE)
        log_write(LEVEL_WARNING,
                  "takeover: takeover_timeout has passed; closing the clients that cannot move");
    departures_evict(successor.eviction = due);
}

/* Its server connections count against the limits for as long as it lives. Returns whether it is dying. */
static bool kill_successor(void)
{
    bool is_killed = successor.stage != WELCOMED && !successor.is_superseded &&
                     syscall(SYS_pidfd_send_signal, successor.pidfd, SIGKILL, NULL, 0) == 0;
    close_pidfd();
    if (is_killed)
        log_write(LEVEL_WARNING, "takeover: the new process (pid %d) does not answer; killing it",
                  successor.pid);
    return is_killed;
}

static void on_review(struct alarm *alarm)
{
    conduit_catch_up(successor.conduit);
    if (successor.conduit == NULL)
        return;
    uint64_t now = worker_now();
    if (clock_since(now, successor.reviewed_at) >= OWN_STALL)
        successor.heard_at = now;
    successor.reviewed_at = now;
    if (clock_since(now, successor.heard_at) >= TAKEOVER_PATIENCE) {
        if (!kill_successor()) {
            carry_on("does not answer");
            return;
        }
        successor.heard_at = now;
    }
    bool has_pools_in_use = successor.stage != WELCOMED && report_leases();
    if (successor.stage == IN_CHARGE) {
        evict_when_due(now);
        leave_when_done(has_pools_in_use, now);
    }
    alarm_set(alarm, now + lease_interval());
}

/* Adopting its own state makes only a change count that the new process makes later. */
static void send_state(void)
{
    struct letter *state = state_letter();
    state_adopt(state);
    send_letter(state);
}

static void begin_leasing(uint64_t timeout)
{
    successor.stage = LEASING;
    successor.timeout = timeout;
    workers_halt(NULL);
    leases_begin();
    send_state();
    report_leases();
    send_letter(letter_new(LETTER_BEGIN, 0));
    workers_resume();
    meeting_point_leave();
}

static void step_down(void)
{
    send_state();
    successor.stage = IN_CHARGE;
    successor.needed_at = successor.in_charge_since = worker_now();
    successor.eviction = EVICT_NONE;
    takeover_hooks->set_in_charge(false);
    departures_begin(send_letter);
    log_write(LEVEL_LOG, "takeover: handing over to pid %d", successor.pid);
}

static void take_state(const struct letter *letter)
{
    successor.is_superseded = letter->token & STATE_SUPERSEDED;
    enum shutdown_mode mode = state_adopt(letter);
    if (mode > registry.shutdown)
        takeover_hooks->shut_down(mode);
}

static void take_letter(struct letter *letter)
{
    if (letter->type == LETTER_SERVING && successor.stage == LEASING) {
        step_down();
    } else if (letter->type == LETTER_AMENDMENT) {
        take_amendment(letter);
    } else if (letter->type == LETTER_STATE) {
        take_state(letter);
    } else if (letter->type == LETTER_ORDER && letter->token < ORDER_KINDS) {
        takeover_hooks->obey(letter->token,
                             buffer_size(&letter->body) > 0 ? buffer_string(&letter->body) : NULL);
    } else if (letter->type == LETTER_CANCEL && letter_has_fds(letter, 1)) {
        proxy_take_cancel(letter_take_fd(letter, 0));
    } else if (letter->type == LETTER_STOP) {
        log_write(LEVEL_LOG, "takeover: the new process has been stopped, exiting");
        takeover_hooks->exit(EXIT_SUCCESS);
    }
}

static void on_letter(struct letter *letter)
{
    if (successor.stage == IN_CHARGE && (letter->type == LETTER_ACCEPT || letter->type == LETTER_DECLINE)) {
        departures_take(letter);
    } else {
        if (successor.stage != WELCOMED)
            take_letter(letter);
        else if (letter->type == LETTER_PREPARED)
            begin_leasing(letter->token);
        letter_free(letter);
    }
    successor.heard_at = clock_read();
}

static void await_preparation(struct conduit *conduit, int pid)
{
    static const struct conduit_events events = {on_letter, on_broken};
    successor.conduit = conduit;
    successor.pid = pid;
    successor.pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    successor.stage = WELCOMED;
    successor.is_superseded = false;
    successor.heard_at = successor.reviewed_at = worker_now();
    conduit_watch(conduit, &events);
    alarm_init(&successor.review, on_review);
    alarm_set(&successor.review, worker_now() + lease_interval());
}

static const char *obstacle(void)
{
    if (successor.conduit != NULL)
        return "another process is taking over";
    return registry.shutdown != SHUTDOWN_NONE ? "it is shutting down" : takeover_hooks->obstacle();
}

void takeover_offer(const struct takeover_hooks *hooks)
{
    static const struct meeting_events events = {obstacle, await_preparation};
    takeover_hooks = hooks;
    meeting_point_open(&events);
}
