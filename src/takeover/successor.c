/* The old process's dealings with the new one. It keeps its listeners open to the end, to carry on with if
 * the new one fails. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "dialogue.h"
#include "net/listener.h"
#include "pool/lease.h"
#include "proxy/client.h"
#include "wire/writer.h"

/* Console clients that cannot move are no reason to stay for long. */
#define CONSOLE_GRACE SECONDS(1)
/* What the workers have last released reaches the channel within this time. */
#define LAST_LETTERS MILLISECONDS(10)
#define MEETING_PAUSE MILLISECONDS(100)

const struct takeover_hooks *takeover_hooks;

static int meeting_fd = -1;
static uv_poll_t meeting_poll;
static struct alarm meeting_pause;

static struct {
    struct channel *channel; /* NULL if there is none */
    int pid;
    bool has_begun;
    uint64_t heard_at;
    uint64_t deadline;  /* 0 for none */
    uint64_t needed_at; /* when this process last had work */
    struct alarm review;
} successor;

void meeting_point_inherit(int fd)
{
    meeting_fd = fd;
}

static void send_letter(struct letter *letter)
{
    channel_send(successor.channel, letter);
}

static struct letter *letter_with_copy(char type, uint64_t token, int fd)
{
    struct letter *letter = letter_new(type, token);
    letter->fds[letter->fd_count++] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return letter;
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
        bool is_news = lease_report(pool, &report);
        is_in_use |= report.clients > 0 || report.connections > 0;
        if (!is_news)
            continue;
        struct letter *letter = letter_new(LETTER_LEASE, 0);
        transfer_put_pool(&letter->body, pool);
        int fields[] = {report.inside_change, report.outside_change, report.clients, report.waiting};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            put_u32(&letter->body, (uint32_t)fields[i]);
        send_letter(letter);
    }
    return is_in_use;
}

static void take_amendment(const struct letter *letter)
{
    struct reader in = reader_over(buffer_bytes(&letter->body));
    const char *database = reader_cstring(&in), *user = reader_cstring(&in);
    int granted = (int32_t)reader_u32(&in), target = (int32_t)reader_u32(&in);
    struct pool *pool = reader_finished(&in) ? registry_hold_pool(database, user) : NULL;
    if (pool != NULL) {
        lease_amend(pool, granted, target);
        pool->holds--;
    }
}

static void on_knock(uv_poll_t *poll, int status, int ready);

static void await_callers(struct alarm *alarm)
{
    (void)alarm;
    uv_poll_start(&meeting_poll, UV_READABLE, on_knock);
}

static void carry_on(const char *why)
{
    log_write(LEVEL_WARNING, "takeover: the new process (pid %d) %s; carrying on", successor.pid, why);
    alarm_clear(&successor.review);
    if (successor.has_begun) {
        departures_end();
        workers_halt(NULL);
        leases_end();
        workers_resume();
        takeover_hooks->set_in_charge(true);
        await_callers(NULL);
    }
    channel_close(successor.channel);
    successor.channel = NULL;
}

static void on_broken(void)
{
    carry_on("is gone");
}

static void leave_when_done(bool is_in_use, uint64_t now)
{
    int console_clients = (int)client_rosters[worker_count].count;
    if (is_in_use || client_count > console_clients || takeover_has_predecessor())
        successor.needed_at = now;
    if (clock_since(now, successor.needed_at) >= (console_clients > 0 ? CONSOLE_GRACE : LAST_LETTERS) &&
        channel_is_flushed(successor.channel)) {
        log_write(LEVEL_LOG, "takeover: everything is handed over, exiting");
        takeover_hooks->exit(EXIT_SUCCESS);
    }
    if (successor.deadline != 0 && now >= successor.deadline &&
        registry.shutdown != SHUTDOWN_WAIT_FOR_SERVERS) {
        log_write(LEVEL_WARNING,
                  "takeover: takeover_timeout has passed; closing the %d clients that could not move",
                  client_count);
        takeover_hooks->shut_down(SHUTDOWN_WAIT_FOR_SERVERS);
    }
}

static void on_review(struct alarm *alarm)
{
    channel_catch_up(successor.channel);
    if (successor.channel == NULL)
        return;
    uint64_t now = worker_now();
    if (clock_since(now, successor.heard_at) >= TAKEOVER_PATIENCE) {
        send_letter(letter_new(LETTER_GIVEN_UP, 0));
        carry_on("does not answer");
        return;
    }
    if (successor.has_begun)
        leave_when_done(report_leases(), now);
    alarm_set(alarm, now + lease_interval());
}

static void begin(uint64_t timeout)
{
    log_write(LEVEL_LOG, "takeover: handing over to pid %d", successor.pid);
    successor.has_begun = true;
    successor.needed_at = worker_now();
    successor.deadline = timeout ? worker_now() + timeout : 0;
    uv_poll_stop(&meeting_poll);
    alarm_clear(&meeting_pause);
    takeover_hooks->set_in_charge(false);
    workers_halt(NULL);
    leases_begin();
    struct letter *state = state_letter();
    state_adopt(state);
    send_letter(state);
    report_leases();
    send_letter(letter_new(LETTER_BEGIN, (uint64_t)getpid()));
    departures_begin(send_letter);
    workers_resume();
}

static void take_state(const struct letter *letter)
{
    enum shutdown_mode mode = state_adopt(letter);
    if (mode > registry.shutdown)
        takeover_hooks->shut_down(mode);
}

static void on_letter(struct letter *letter)
{
    successor.heard_at = worker_now();
    if (!successor.has_begun) {
        if (letter->type == LETTER_PREPARED)
            begin(letter->token);
    } else if (letter->type == LETTER_ACCEPT || letter->type == LETTER_DECLINE) {
        departures_take(letter);
        return;
    } else if (letter->type == LETTER_AMENDMENT) {
        take_amendment(letter);
    } else if (letter->type == LETTER_STATE) {
        take_state(letter);
    } else if (letter->type == LETTER_CANCEL && letter->fd_count == 1) {
        proxy_take_cancel(letter->fds[--letter->fd_count]);
    } else if (letter->type == LETTER_STOP) {
        letter_free(letter);
        log_write(LEVEL_LOG, "takeover: the new process has been stopped, exiting");
        takeover_hooks->exit(EXIT_SUCCESS);
        return;
    }
    letter_free(letter);
}

static void send_listener(void *context, int fd, const struct address *address)
{
    (void)context;
    (void)address;
    send_letter(letter_with_copy(LETTER_LISTENER, listeners_were_activated(), fd));
}

static void welcome(struct channel *channel, int pid)
{
    static const struct channel_events events = {on_letter, on_broken};
    successor.channel = channel;
    successor.pid = pid;
    successor.has_begun = false;
    successor.heard_at = worker_now();
    struct letter *letter = letter_with_copy(LETTER_WELCOME, TRANSFER_VERSION, meeting_fd);
    transfer_put_constants(&letter->body);
    send_letter(letter);
    workers_halt(NULL);
    listeners_each(send_listener, NULL);
    workers_resume();
    send_letter(letter_new(LETTER_LISTENER, 0));
    channel_watch(channel, &events);
    alarm_init(&successor.review, on_review);
    alarm_set(&successor.review, worker_now() + lease_interval());
}

static const char *reason_to_refuse(const struct address *peer)
{
    if (peer->uid != geteuid() && peer->uid != 0)
        return "only its own system user or root may take over";
    if (successor.channel != NULL)
        return "another process is taking over";
    return registry.shutdown != SHUTDOWN_NONE ? "it is shutting down" : takeover_hooks->obstacle();
}

static void on_knock(uv_poll_t *poll, int status, int ready)
{
    (void)poll;
    (void)status;
    (void)ready;
    int fd = accept4(meeting_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        /* Out of descriptors, the caller stays queued, and polling on would spin. */
        uv_poll_stop(&meeting_poll);
        alarm_set(&meeting_pause, worker_now() + MEETING_PAUSE);
        return;
    }
    struct address peer = peer_of(fd);
    struct channel *channel = channel_open(fd);
    const char *reason = reason_to_refuse(&peer);
    if (reason == NULL) {
        welcome(channel, peer.pid);
        return;
    }
    log_write(LEVEL_WARNING, "takeover: refused pid %d of uid %u: %s", peer.pid, (unsigned)peer.uid, reason);
    struct letter *refusal = letter_new(LETTER_REFUSAL, 0);
    buffer_printf(&refusal->body, "%s", reason);
    channel_send(channel, refusal);
    channel_close(channel);
}

void takeover_offer(const struct takeover_hooks *hooks)
{
    takeover_hooks = hooks;
    struct endpoint endpoint = meeting_point(configured());
    bool is_bound = meeting_fd >= 0;
    if (!is_bound) {
        meeting_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        is_bound = bind(meeting_fd, (const struct sockaddr *)&endpoint.address, endpoint.size) == 0;
    }
    /* Listening again makes this the process whose credentials the next one sees. */
    if (!is_bound || listen(meeting_fd, SOMAXCONN) != 0) {
        log_write(LEVEL_WARNING,
                  "this process cannot be taken over: %s; is another running with the same listen_port and "
                  "unix_socket_dir?",
                  strerror(errno));
        close(meeting_fd);
        return;
    }
    uv_poll_init(worker_loop(), &meeting_poll, meeting_fd);
    alarm_init(&meeting_pause, await_callers);
    await_callers(NULL);
}
