/* The new process's dealings with the old one. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "dialogue.h"
#include "meeting.h"
#include "net/http_sockets.h"
#include "net/listener.h"
#include "net/socket.h"
#include "wire/writer.h"

#define SIGN_OF_LIFE_INTERVAL MILLISECONDS(50)

/* A pool that the old process has reported. It is held until that is gone. */
struct shared_pool {
    UT_hash_handle hh;
    struct pool *pool;
};

static struct {
    struct conduit *conduit; /* NULL if there is none */
    int pid;
    struct shared_pool *pools;
    struct alarm review;
    uint64_t told_at; /* 0 until the loop runs */
} old;

int takeover_predecessor(void)
{
    return old.conduit ? old.pid : 0;
}

static void send_letter(struct letter *letter)
{
    conduit_send(old.conduit, letter);
}

static void pass_cancel(int fd)
{
    struct letter *letter = letter_new(LETTER_CANCEL, 0);
    letter->fds[letter->fd_count++] = fd;
    send_letter(letter);
}

/* `name` is the pool's, as transfer_put_pool_name writes it. */
static void amend(struct bytes name, int granted, int target)
{
    struct letter *letter = letter_new(LETTER_AMENDMENT, 0);
    buffer_append_bytes(&letter->body, name);
    put_u32(&letter->body, (uint32_t)granted);
    put_u32(&letter->body, (uint32_t)target);
    send_letter(letter);
}

static void review_pool(struct pool *pool)
{
    int granted, target;
    if (!cession_review(pool, worker_now(), &granted, &target))
        return;
    struct buffer name = {0};
    transfer_put_pool_name(&name, pool);
    amend(buffer_bytes(&name), granted, target);
    buffer_free(&name);
}

static void on_review(struct alarm *alarm)
{
    for (const struct shared_pool *each = old.pools; each != NULL; each = each->hh.next)
        review_pool(each->pool);
    if (old.told_at == 0)
        send_letter(letter_new(LETTER_SERVING, 0));
    if (clock_since(worker_now(), old.told_at) >= SIGN_OF_LIFE_INTERVAL) {
        old.told_at = worker_now();
        send_letter(state_letter());
    }
    alarm_set(alarm, worker_now() + lease_interval());
}

static void take_lease(const struct letter *letter)
{
    struct reader in = reader_over(buffer_bytes(&letter->body));
    struct pool *pool = transfer_find_pool(&in);
    struct lease_report report = read_lease_report(&in);
    /* This process has no such database, so no limit to share, and takes none of its clients. */
    if (pool == NULL) {
        amend(transfer_pool_name(buffer_bytes(&letter->body)), report.demand.waiting_since != 0,
              report.demand.clients > 0 ? INT_MAX : 0);
        return;
    }
    struct shared_pool *shared;
    HASH_FIND_PTR(old.pools, &pool, shared);
    if (shared == NULL) {
        shared = xcalloc(1, sizeof *shared);
        shared->pool = pool;
        HASH_ADD_PTR(old.pools, pool, shared);
    } else {
        pool->holds--;
    }
    if (reader_finished(&in))
        cession_update(pool, &report);
}

static void part(void)
{
    alarm_clear(&old.review);
    arrivals_end();
    conduit_close(old.conduit);
    old.conduit = NULL;
    struct shared_pool *each, *next;
    HASH_ITER(hh, old.pools, each, next) {
        cession_end(each->pool);
        each->pool->holds--;
        HASH_REMOVE(old.pools, each);
        free(each);
    }
}

static void on_broken(void)
{
    workers_halt(NULL);
    part();
    registry.has_predecessor = false;
    registry.alone_since = clock_read();
    workers_resume();
    log_write(LEVEL_LOG, "takeover: finished, the old process (pid %d) is gone", old.pid);
}

static void on_letter(struct letter *letter)
{
    if (letter->type == LETTER_OFFER || letter->type == LETTER_RELEASE || letter->type == LETTER_WITHDRAW) {
        arrivals_take(letter);
        return;
    }
    if (letter->type == LETTER_LEASE) {
        take_lease(letter);
    } else if (letter->type == LETTER_STATE) {
        state_adopt(letter);
    } else if (letter->type == LETTER_GIVEN_UP) {
        log_write(LEVEL_ERROR, "takeover: the old process (pid %d) has taken charge again; shutting down",
                  old.pid);
        part();
        meeting_point_leave();
        takeover_hooks->point_at(old.pid);
        takeover_hooks->set_in_charge(false);
        takeover_hooks->shut_down(SHUTDOWN_WAIT_FOR_CLIENTS);
    }
    letter_free(letter);
}

/* NULL, with the reason logged, unless it is of one of the `types`. */
static struct letter *await_letter(const char *types)
{
    struct letter *letter = conduit_await(old.conduit, TAKEOVER_PATIENCE);
    bool is_whole = letter == NULL || letter_has_fds(letter, letter->fd_count);
    if (letter != NULL && is_whole && letter->type != '\0' && strchr(types, letter->type) != NULL)
        return letter;
    if (!is_whole)
        log_write(LEVEL_FATAL, "takeover: cannot receive the sockets: %s", strerror(EMFILE));
    else if (letter != NULL && letter->type == LETTER_REFUSAL)
        log_write(LEVEL_FATAL, "takeover: the running process refuses: %s", buffer_string(&letter->body));
    else
        log_write(LEVEL_FATAL, "takeover: the running process (pid %d) does not answer", old.pid);
    if (letter != NULL)
        letter_free(letter);
    return NULL;
}

static bool take_welcome(void)
{
    struct letter *welcome = await_letter((char[]){LETTER_WELCOME, '\0'});
    if (welcome == NULL)
        return false;
    struct reader in = reader_over(buffer_bytes(&welcome->body));
    bool is_readable = welcome->token == TRANSFER_VERSION;
    if (is_readable) {
        old.pid = (int)reader_u32(&in);
        transfer_adopt_constants(&in);
        is_readable = reader_finished(&in) && old.pid > 0 && letter_has_fds(welcome, 1);
    }
    if (is_readable)
        meeting_point_inherit(letter_take_fd(welcome, 0));
    else
        log_write(
            LEVEL_FATAL,
            "takeover: cannot read the running process's hand-over format, version %llu, as this program has "
            "version %d; restart instead",
            (unsigned long long)welcome->token, TRANSFER_VERSION);
    letter_free(welcome);
    return is_readable;
}

static bool take_listeners(void)
{
    for (struct letter *letter;
         (letter = await_letter((char[]){LETTER_HTTP, LETTER_LISTENER, '\0'})) != NULL;) {
        bool is_last = letter->fd_count == 0;
        if (letter->type == LETTER_HTTP)
            http_sockets_inherit(letter_take_fd(letter, 0));
        else if (!is_last)
            listeners_inherit(letter_take_fd(letter, 0), letter->token != 0);
        letter_free(letter);
        if (is_last)
            return true;
    }
    return false;
}

bool takeover_approach(const struct config_settings *settings)
{
    struct endpoint endpoint = meeting_point(settings);
    int fd = socket_connect(&endpoint, settings);
    if (fd < 0 && errno == ECONNREFUSED) {
        log_write(LEVEL_LOG, "takeover: no pgcarpool is running here, starting as usual");
        return true;
    }
    if (fd < 0) {
        log_write(LEVEL_FATAL, "takeover: cannot reach the running process: %s", strerror(errno));
        return false;
    }
    struct address peer = peer_of(fd);
    old.conduit = conduit_open(fd);
    old.pid = peer.pid;
    /* Anyone can bind an abstract name. */
    if (peer.uid != geteuid()) {
        log_write(LEVEL_FATAL, "takeover: the running process belongs to uid %u, and this one to uid %u",
                  (unsigned)peer.uid, (unsigned)geteuid());
        return false;
    }
    return take_welcome() && take_listeners();
}

bool takeover_begin(void)
{
    static const struct conduit_events events = {on_letter, on_broken};
    if (old.conduit == NULL)
        return true;
    clusters_await_first_round();
    send_letter(letter_new(LETTER_PREPARED, configured()->takeover_timeout));
    for (char type = 0; type != LETTER_BEGIN;) {
        struct letter *letter = await_letter((char[]){LETTER_STATE, LETTER_LEASE, LETTER_BEGIN, '\0'});
        if (letter == NULL)
            return false;
        type = letter->type;
        if (type == LETTER_STATE)
            state_adopt(letter);
        else if (type == LETTER_LEASE)
            take_lease(letter);
        letter_free(letter);
    }
    /* The pools may have added databases from the fallback entry. */
    clusters_await_first_round();
    log_write(LEVEL_LOG, "takeover: taking over from pid %d", old.pid);
    registry.has_predecessor = true;
    arrivals_begin(send_letter, pass_cancel);
    conduit_watch(old.conduit, &events);
    alarm_init(&old.review, on_review);
    alarm_set(&old.review, 0);
    return true;
}

void takeover_pass_on(enum takeover_order order, const struct database *only)
{
    if (old.conduit == NULL)
        return;
    struct letter *letter = letter_new(LETTER_ORDER, order);
    buffer_printf(&letter->body, "%s", only ? only->name : "");
    send_letter(state_letter());
    send_letter(letter);
}

void takeover_stop_predecessor(void)
{
    if (old.conduit == NULL)
        return;
    send_letter(letter_new(LETTER_STOP, 0));
    conduit_close(old.conduit);
    old.conduit = NULL;
}
