/* A password is checked by logging in to the console with it, over a socket pair, as a client from the
 * browser's address. So every rule and method of the console's applies, and none is written twice. */
#include "web_login.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "json.h"
#include "proxy/proxy.h"
#include "readiness.h"
#include "web.h"
#include "web_tokens.h"
#include "wire/reader.h"
#include "wire/writer.h"

/* Each address may fail in a burst, and then once in each interval. */
#define FAILURE_INTERVAL SECONDS(10)
#define FAILURE_INTERVAL_TEXT "10"

enum {
    FAILURE_BURST = 5,
    ADDRESS_SLOTS = 4096,
    /* A refusal takes this long, so that its time shows nothing about the user. */
    REFUSAL_DELAY_MS = 1000,
    READ_SIZE = 1024,
};

struct attempt {
    struct list requests; /* the one that it is for, unless that has run out of time */
    struct address remote;
    struct address local;
    char *user;
    const struct config
        *config; /* from before the check, so that no session outlives the secret that it showed */
    int fd;
    int console_fd;
    struct task task;
    uv_poll_t poll;
    uv_timer_t delay;
    int holds; /* by those two */
    struct buffer replies;
};

static int attempt_count;

/* Failures, as a debt in time. A machine has a whole IPv6 network to choose addresses from. */
static struct debt {
    uint64_t until;
    bool is_logged;
} * debt_of(const struct address *address)
{
    static struct debt debts[ADDRESS_SLOTS];
    return &debts[hash_bytes(address->ip, sizeof address->ip / 2) % ADDRESS_SLOTS];
}

/* An attempt counts as a failure until it has succeeded, so that many at once gain nothing. */
static bool afford_failure(const struct address *remote, uint64_t now)
{
    char host[ADDRESS_TEXT_SIZE];
    struct debt *debt = debt_of(remote);
    uint64_t until = (debt->until > now ? debt->until : now) + FAILURE_INTERVAL;
    bool affordable = until - now <= FAILURE_BURST * FAILURE_INTERVAL;
    if (affordable)
        debt->until = until;
    else if (!debt->is_logged)
        log_write(LEVEL_WARNING, "web page: too many failed logins from %s; refusing more for now",
                  address_host(remote, host));
    debt->is_logged = !affordable;
    return affordable;
}

static struct http_reply unauthorized(const char *text)
{
    /* A challenge for Basic would make the browser show a dialog of its own. */
    return (struct http_reply){HTTP_UNAUTHORIZED, .body = bytes_of(text), "WWW-Authenticate", "Bearer"};
}

static bool is_greeting(struct bytes replies)
{
    struct message message;
    for (; message_peek(replies, &message) && message_complete(&message);
         replies = bytes_after(replies, message.size)) {
        if (message.type == 'Z')
            return true;
    }
    return false;
}

static void admit(struct attempt *attempt)
{
    debt_of(&attempt->remote)->until -= FAILURE_INTERVAL;
    struct buffer text = {0};
    json_write(&text, json_pack("{s:s}", "token",
                                token_issue(attempt->config, attempt->user, &attempt->remote, clock_read())));
    http_answer_all(&attempt->requests, (struct http_reply){HTTP_OK, JSON_TYPE, buffer_bytes(&text)});
    buffer_free(&text);
}

static void on_closed(uv_handle_t *handle)
{
    struct attempt *attempt = handle->data;
    if (--attempt->holds > 0)
        return;
    close(attempt->fd);
    buffer_free(&attempt->replies);
    config_release(attempt->config);
    free(attempt->user);
    free(attempt);
}

static void conclude(struct attempt *attempt)
{
    bool passed = is_greeting(buffer_bytes(&attempt->replies));
    if (uv_is_active((uv_handle_t *)&attempt->poll) ||
        (!passed && uv_is_active((uv_handle_t *)&attempt->delay)))
        return;
    char address[ADDRESS_TEXT_SIZE];
    log_write(passed ? LEVEL_LOG : LEVEL_WARNING, "web page: login %s for user \"%s\" from %s",
              passed ? "accepted" : "failed", attempt->user, address_text(&attempt->remote, address));
    if (passed)
        admit(attempt);
    else
        http_answer_all(&attempt->requests, unauthorized("the login failed; the pooler's log says why\n"));
    attempt_count--;
    uv_close((uv_handle_t *)&attempt->poll, on_closed);
    uv_close((uv_handle_t *)&attempt->delay, on_closed);
}

static void on_delay_over(uv_timer_t *delay)
{
    conclude(delay->data);
}

static void on_replies(uv_poll_t *poll, int status, int ready)
{
    (void)status, (void)ready;
    struct attempt *attempt = poll->data;
    char data[READ_SIZE];
    ssize_t size;
    while ((size = read(attempt->fd, data, sizeof data)) > 0)
        buffer_append(&attempt->replies, data, (size_t)size);
    if (size == 0 || errno != EAGAIN)
        uv_poll_stop(poll);
    conclude(attempt);
}

/* The console always asks such a client for its password in the clear, so all can be said at once. */
static void say_all(int fd, const char *user, const char *password)
{
    struct buffer out = {.has_secret = true};
    const char *const parameters[] = {"user",           user,       "database", CONSOLE_NAME,
                                      APPLICATION_NAME, "web page", ""};
    size_t mark = message_begin(&out, 0);
    put_u32(&out, PROTOCOL_3_0);
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        put_cstring(&out, parameters[i]);
    message_end(&out, mark);
    put_text_message(&out, 'p', password);
    put_empty_message(&out, 'X');
    if (send(fd, out.data, buffer_size(&out), MSG_NOSIGNAL) != (ssize_t)buffer_size(&out))
        shutdown(fd, SHUT_WR);
    buffer_free(&out);
}

static void on_worker(struct task *task)
{
    struct attempt *attempt = CONTAINER_OF(task, struct attempt, task);
    proxy_accept_page_login(attempt->console_fd, attempt->remote, attempt->local);
}

static void begin_attempt(struct http_request *request, const char *user, const char *password)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) != 0) {
        http_answer_text(request, HTTP_UNAVAILABLE, "the pooler is out of file descriptors");
        return;
    }
    struct attempt *attempt = xmalloc(sizeof *attempt);
    *attempt = (struct attempt){.remote = request->remote,
                                .local = request->local,
                                .user = xstrdup(user),
                                .config = published_config(),
                                .fd = fds[0],
                                .console_fd = fds[1],
                                .poll.data = attempt,
                                .delay.data = attempt,
                                .holds = 2};
    attempt_count++;
    list_init(&attempt->requests);
    http_postpone(request, &attempt->requests);
    say_all(attempt->fd, user, password);
    uv_poll_init(http_loop(), &attempt->poll, attempt->fd);
    uv_poll_start(&attempt->poll, UV_READABLE, on_replies);
    uv_timer_init(http_loop(), &attempt->delay);
    uv_timer_start(&attempt->delay, on_delay_over, REFUSAL_DELAY_MS, 0);
    task_init(&attempt->task, on_worker);
    worker_post(0, &attempt->task);
}

void web_log_in(struct http_request *request)
{
    char *user, *password;
    if (!http_credentials(request, &user, &password)) {
        http_answer(request, unauthorized("give a user's name and password as Basic authentication\n"));
        return;
    }
    if (attempt_count < MAX_PAGE_LOGINS && afford_failure(&request->remote, clock_read()))
        begin_attempt(request, user, password);
    else
        http_answer(request, (struct http_reply){HTTP_TOO_MANY_REQUESTS,
                                                 .body = bytes_of("too many attempts; try again shortly\n"),
                                                 "Retry-After", FAILURE_INTERVAL_TEXT});
    free(user);
    free_secret(password);
}

static const char *token_of(const struct http_request *request)
{
    static const char scheme[] = "Bearer ";
    const char *value = http_header(request, "Authorization");
    return value != NULL && strncasecmp(value, scheme, strlen(scheme)) == 0 ? value + strlen(scheme) : "";
}

void web_log_out(struct http_request *request)
{
    token_withdraw(token_of(request));
    http_answer_text(request, HTTP_OK, "logged out");
}

bool web_check_login(struct http_request *request)
{
    const struct config *config = published_config();
    bool is_valid = token_is_valid(token_of(request), config, &request->remote, clock_read());
    config_release(config);
    if (!is_valid)
        http_answer(request, unauthorized("log in first\n"));
    return is_valid;
}
