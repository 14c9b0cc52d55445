/* The new process's dealings with the old one. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "dialogue.h"
#include "net/listener.h"
#include "net/socket.h"
#include "pool/lease.h"
#include "wire/writer.h"

#define SIGN_OF_LIFE_INTERVAL MILLISECONDS(50)

/* A pool that the old process has reported. It is held until that is gone. */
struct shared_pool {
    UT_hash_handle hh;
    struct pool *pool;
};

static struct {
    struct channel *channel; /* NULL if there is none */
    int pid;
    struct shared_pool *pools;
    struct alarm review;
    uint64_t told_at;
} old;

bool takeover_has_predecessor(void)
{
    return old.channel != NULL;
}

static void send_letter(struct letter *letter)
{
    channel_send(old.channel, letter);
}

static void pass_cancel(int fd)
{
    struct letter *letter = letter_new(LETTER_CANCEL, 0);
    letter->fds[letter->fd_count++] = fd;
    send_letter(letter);
}

static void review_pool(struct pool *pool)
{
    int granted, target;
    if (!cession_review(pool, worker_now(), &granted, &target))
        return;
    struct letter *letter = letter_new(LETTER_AMENDMENT, 0);
    put_cstring(&letter->body, pool->key.database->name);
    put_cstring(&letter->body, pool->key.user->name);
    put_u32(&letter->body, (uint32_t)granted);
    put_u32(&letter->body, (uint32_t)target);
    send_letter(letter);
}

static void on_review(struct alarm *alarm)
{
    for (const struct shared_pool *each = old.pools; each != NULL; each = each->hh.next)
        review_pool(each->pool);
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
    struct lease_report report;
    int *fields[] = {&report.inside_change, &report.outside_change, &report.clients, &report.waiting};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = (int32_t)reader_u32(&in);
    if (pool == NULL)
        return;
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
    channel_close(old.channel);
    old.channel = NULL;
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
    part();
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
    } else if (letter->type == LETTER_GIVEN_UP) {
        log_write(LEVEL_ERROR, "takeover: the old process (pid %d) has taken charge again; shutting down",
                  old.pid);
        part();
        takeover_hooks->set_in_charge(false);
        takeover_hooks->shut_down(SHUTDOWN_WAIT_FOR_CLIENTS);
    }
    letter_free(letter);
}

/* NULL, with the reason logged, unless it is of one of the `types`. */
static struct letter *await_letter(const char *types)
{
    struct letter *letter = channel_await(old.channel, TAKEOVER_PATIENCE);
    if (letter != NULL && letter->type != '\0' && strchr(types, letter->type) != NULL)
        return letter;
    if (letter != NULL && letter->type == LETTER_REFUSAL)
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
    bool is_readable = welcome->token == TRANSFER_VERSION && welcome->fd_count == 1;
    if (is_readable) {
        struct reader in = reader_over(buffer_bytes(&welcome->body));
        transfer_adopt_constants(&in);
        meeting_point_inherit(welcome->fds[--welcome->fd_count]);
    } else {
        log_write(
            LEVEL_FATAL,
            "takeover: the running process speaks hand-over version %llu and this one %d; restart instead",
            (unsigned long long)welcome->token, TRANSFER_VERSION);
    }
    letter_free(welcome);
    return is_readable;
}

static bool take_listeners(void)
{
    for (struct letter *letter; (letter = await_letter((char[]){LETTER_LISTENER, '\0'})) != NULL;) {
        bool is_last = letter->fd_count == 0;
        if (!is_last)
            listeners_inherit(letter->fds[--letter->fd_count], letter->token != 0);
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
        log_write(LEVEL_LOG, "takeover: no process is running, starting as usual");
        return true;
    }
    if (fd < 0) {
        log_write(LEVEL_FATAL, "takeover: cannot reach the running process: %s", strerror(errno));
        return false;
    }
    struct address peer = peer_of(fd);
    old.channel = channel_open(fd);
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
    static const struct channel_events events = {on_letter, on_broken};
    if (old.channel == NULL)
        return true;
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
        else
            old.pid = (int)letter->token;
        letter_free(letter);
    }
    log_write(LEVEL_LOG, "takeover: taking over from pid %d", old.pid);
    arrivals_begin(send_letter, pass_cancel);
    channel_watch(old.channel, &events);
    alarm_init(&old.review, on_review);
    alarm_set(&old.review, 0);
    return true;
}

void takeover_stop_predecessor(void)
{
    if (old.channel == NULL)
        return;
    send_letter(letter_new(LETTER_STOP, 0));
    channel_close(old.channel);
    old.channel = NULL;
}
