/* libmicrohttpd speaks the protocol. Accepting is done here, so that it can stop for a takeover and make room
 * when slow clients hold every place; so are the deadlines, as the library's would start anew with each byte.
 */
#include "http.h"

#include <errno.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/http_sockets.h"
#include "util/thread.h"
#include "web.h"

/* Once accepting is off, in place of http_timeout. */
#define WINDING_DOWN_TIME SECONDS(2)

enum {
    MAX_POSTPONED = MAX_HTTP_CONNECTIONS / 2, /* so that a health check always finds room */
    CONNECTION_MEMORY = 16 * 1024,            /* which bounds the request line and the headers */
    REVIEW_INTERVAL_MS = 250,
};

struct connection {
    struct http_request request;
    struct MHD_Connection *handle;
    struct list link; /* until it is cut */
    uint64_t since;   /* it was accepted, or its last request ended */
    bool has_served;
    bool is_in_request;
    bool is_postponed;
    struct MHD_Response *response; /* that it has been resumed for */
    enum http_status status;
};

static struct {
    uv_loop_t loop;
    struct MHD_Daemon *daemon;
    void (*serve)(struct http_request *request);
    uint64_t timeout;
    uv_poll_t traffic;
    uv_poll_t listeners[MAX_HTTP_SOCKETS];
    uv_prepare_t before_poll;
    uv_timer_t review;
    uv_async_t doorbell;
    struct list connections; /* by `since` */
    int connection_count;
    int postponed_count;
    atomic_bool is_accepting;
    uint64_t accepted_until;
    atomic_bool has_left_port;
    atomic_bool has_wound_down;

    pthread_mutex_t mailbox_lock;
    struct list mailbox;
} server = {.mailbox_lock = PTHREAD_MUTEX_INITIALIZER};

static struct connection *connection_of(const struct http_request *request)
{
    return CONTAINER_OF(request, struct connection, request);
}

uv_loop_t *http_loop(void)
{
    return &server.loop;
}

/* Requests */

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(connection_of(request)->handle, MHD_HEADER_KIND, name);
}

const char *http_argument(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(connection_of(request)->handle, MHD_GET_ARGUMENT_KIND, name);
}

/* What the library has allocated, only it may free. */
static char *take_text(char *given)
{
    char *copy = xstrdup(given);
    if (given != NULL)
        explicit_bzero(given, strlen(given));
    MHD_free(given);
    return copy;
}

bool http_credentials(const struct http_request *request, char **user, char **password)
{
    struct MHD_Connection *handle = connection_of(request)->handle;
    char *given_password = NULL, *given_user = MHD_basic_auth_get_username_password(handle, &given_password);
    *user = take_text(given_user);
    *password = given_user ? take_text(given_password) : NULL;
    const char *header = MHD_lookup_connection_value(handle, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);
    if (header != NULL)
        explicit_bzero((char *)header, strlen(header));
    return *user != NULL;
}

static struct MHD_Response *response_for(struct http_reply reply)
{
    const char *const headers[][2] = {
        {MHD_HTTP_HEADER_CONTENT_TYPE, reply.type ? reply.type : "text/plain; charset=utf-8"},
        {MHD_HTTP_HEADER_CACHE_CONTROL, "no-store"},
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
         "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "no-referrer"},
        {server.is_accepting ? NULL : MHD_HTTP_HEADER_CONNECTION, "close"},
        {reply.header, reply.value},
    };
    struct MHD_Response *response =
        MHD_create_response_from_buffer(reply.body.size, (void *)reply.body.data, MHD_RESPMEM_MUST_COPY);
    for (size_t i = 0; response != NULL && i < COUNT_OF(headers); i++) {
        if (headers[i][0] != NULL)
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
    }
    return response;
}

void http_answer(struct http_request *request, struct http_reply reply)
{
    struct connection *connection = connection_of(request);
    connection->status = reply.status;
    connection->response = response_for(reply);
    if (connection->is_postponed) {
        connection->is_postponed = false;
        server.postponed_count--;
        list_remove(&request->link);
        MHD_resume_connection(connection->handle);
    }
}

void http_answer_text(struct http_request *request, enum http_status status, const char *line)
{
    char *text = xasprintf("%s\n", line);
    http_answer(request, (struct http_reply){status, .body = bytes_of(text)});
    free(text);
}

void http_answer_all(struct list *queue, struct http_reply reply)
{
    list_each_safe(link, queue)
        http_answer(CONTAINER_OF(link, struct http_request, link), reply);
}

bool http_postpone(struct http_request *request, struct list *queue)
{
    if (server.postponed_count >= MAX_POSTPONED) {
        http_answer_text(request, HTTP_UNAVAILABLE, "too many requests are waiting");
        return false;
    }
    connection_of(request)->is_postponed = true;
    server.postponed_count++;
    list_append(queue, &request->link);
    MHD_suspend_connection(connection_of(request)->handle);
    return true;
}

static bool has_body(const struct http_request *request)
{
    const char *length = http_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return http_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING) != NULL ||
           (length != NULL && strcmp(length, "0") != 0);
}

/* Called after the headers, at the end of the request, and again after each resumption. An answer to the
 * first call closes the connection. */
static enum MHD_Result on_request(void *unused, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **context)
{
    (void)unused, (void)version, (void)body, (void)body_size;
    struct connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct http_request *request = &connection->request;
    if (*context == NULL) {
        *context = connection;
        connection->is_in_request = true;
        connection->status = 0;
        if (has_body(request))
            http_answer_text(request, HTTP_CONTENT_TOO_LARGE, "a request may not have a body");
    } else if (connection->status == 0) {
        request->method = method;
        request->path = path;
        server.serve(request);
    }
    if (connection->status == 0)
        return MHD_YES;
    if (connection->response == NULL)
        return MHD_NO;
    enum MHD_Result result = MHD_queue_response(handle, connection->status, connection->response);
    MHD_destroy_response(connection->response);
    connection->response = NULL;
    return result;
}

/* Connections */

static int socket_of(struct MHD_Connection *handle)
{
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void restart_clock(struct connection *connection)
{
    if (list_empty(&connection->link))
        return;
    connection->since = clock_read();
    list_remove(&connection->link);
    list_append(&server.connections, &connection->link);
}

static void on_request_ended(void *unused, struct MHD_Connection *handle, void **context,
                             enum MHD_RequestTerminationCode why)
{
    (void)unused, (void)handle, (void)why;
    struct connection *connection = *context;
    if (connection == NULL)
        return;
    connection->is_in_request = false;
    connection->has_served = true;
    restart_clock(connection);
}

static void forget(struct connection *connection)
{
    server.connection_count -= !list_empty(&connection->link);
    list_remove(&connection->link);
}

/* The library then finds the socket at its end, and closes it. */
static void cut(struct connection *connection)
{
    forget(connection);
    shutdown(socket_of(connection->handle), SHUT_RDWR);
}

static struct connection *connection_new(struct MHD_Connection *handle)
{
    struct endpoint peer;
    const struct sockaddr *address =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    /* The port is in the same place in both families. */
    endpoint_from(&peer, address, ntohs(((const struct sockaddr_in *)address)->sin_port));
    struct connection *connection = xmalloc(sizeof *connection);
    *connection = (struct connection){
        .request = {.remote = address_of(&peer, 0), .local = address_local(socket_of(handle), 0)},
        .handle = handle,
        .since = clock_read(),
    };
    list_init(&connection->request.link);
    list_append(&server.connections, &connection->link);
    server.connection_count++;
    return connection;
}

static void on_connection(void *unused, struct MHD_Connection *handle, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    (void)unused;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = connection_new(handle);
        return;
    }
    struct connection *connection = *context;
    forget(connection);
    if (connection->response != NULL)
        MHD_destroy_response(connection->response);
    free(connection);
}

static void make_room(void)
{
    list_each_safe(link, &server.connections) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        if (server.connection_count < MAX_HTTP_CONNECTIONS)
            break;
        if (!connection->is_postponed)
            cut(connection);
    }
}

/* One at a time, so that what it has sent is answered before a crowd behind it could displace it. */
static void on_knock(uv_poll_t *listener, int status, int ready)
{
    (void)status, (void)ready;
    struct endpoint peer = {.size = sizeof peer.address};
    int fd = accept4(http_sockets.fds[listener - server.listeners], (struct sockaddr *)&peer.address,
                     &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        make_room();
        MHD_add_connection(server.daemon, fd, (struct sockaddr *)&peer.address, peer.size);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors, the caller stays queued. Polling on would spin, so the next review resumes it.
         */
        uv_poll_stop(listener);
    }
}

static void review_listeners(bool is_accepting)
{
    for (size_t i = 0; i < http_sockets.count; i++) {
        if (is_accepting)
            uv_poll_start(&server.listeners[i], UV_READABLE, on_knock);
        else
            uv_poll_stop(&server.listeners[i]);
        if (server.has_left_port)
            shutdown(http_sockets.fds[i], SHUT_RD);
    }
}

static void on_review(uv_timer_t *timer)
{
    (void)timer;
    bool is_accepting = server.is_accepting;
    uint64_t now = clock_read();
    review_listeners(is_accepting);
    server.accepted_until = is_accepting ? now : server.accepted_until;
    list_each_safe(link, &server.connections) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        bool is_late = clock_expired(now, connection->since, server.timeout) ||
                       clock_expired(now, server.accepted_until, WINDING_DOWN_TIME);
        bool is_at_rest = connection->has_served && !connection->is_in_request;
        if (is_late && connection->is_postponed)
            http_answer_text(&connection->request, HTTP_UNAVAILABLE, "no answer within http_timeout");
        else if (is_late || (is_at_rest && !is_accepting))
            cut(connection);
    }
    server.has_wound_down = !is_accepting && server.connection_count == 0;
}

/* The thread */

/* Ending the poll is enough. */
static void on_traffic(uv_poll_t *poll, int status, int ready)
{
    (void)poll, (void)status, (void)ready;
}

static void on_before_poll(uv_prepare_t *handle)
{
    (void)handle;
    MHD_UNSIGNED_LONG_LONG timeout;
    MHD_run(server.daemon);
    if (MHD_get_timeout(server.daemon, &timeout) == MHD_YES && timeout == 0)
        uv_async_send(&server.doorbell);
}

void http_post(struct task *task)
{
    pthread_mutex_lock(&server.mailbox_lock);
    if (list_empty(&task->link))
        list_append(&server.mailbox, &task->link);
    pthread_mutex_unlock(&server.mailbox_lock);
    uv_async_send(&server.doorbell);
}

static void on_doorbell(uv_async_t *doorbell)
{
    (void)doorbell;
    pthread_mutex_lock(&server.mailbox_lock);
    for (struct task *task; (task = list_first(&server.mailbox, struct task, link)) != NULL;) {
        list_remove(&task->link);
        pthread_mutex_unlock(&server.mailbox_lock);
        task->run(task);
        pthread_mutex_lock(&server.mailbox_lock);
    }
    pthread_mutex_unlock(&server.mailbox_lock);
}

static void on_accepting_changed(struct task *task)
{
    (void)task;
    on_review(NULL);
}

void http_set_accepting(bool accepting)
{
    static struct task change = {{&change.link, &change.link}, on_accepting_changed};
    server.is_accepting = accepting && !server.has_left_port;
    http_post(&change);
}

bool http_has_wound_down(void)
{
    return server.has_wound_down;
}

void http_leave_port(void)
{
    server.has_left_port = true;
    http_set_accepting(false);
}

static void *run(void *unused)
{
    (void)unused;
    int epoll = MHD_get_daemon_info(server.daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    uv_poll_init(&server.loop, &server.traffic, epoll);
    uv_poll_start(&server.traffic, UV_READABLE, on_traffic);
    for (size_t i = 0; i < http_sockets.count; i++)
        uv_poll_init(&server.loop, &server.listeners[i], http_sockets.fds[i]);
    uv_prepare_init(&server.loop, &server.before_poll);
    uv_prepare_start(&server.before_poll, on_before_poll);
    uv_timer_init(&server.loop, &server.review);
    uv_timer_start(&server.review, on_review, 0, REVIEW_INTERVAL_MS);
    uv_run(&server.loop, UV_RUN_DEFAULT);
    return NULL;
}

bool http_start(void (*serve)(struct http_request *request), const struct config_settings *settings)
{
    server.serve = serve;
    server.timeout = settings->http_timeout;
    server.is_accepting = true;
    server.accepted_until = clock_read();
    list_init(&server.connections);
    list_init(&server.mailbox);
    /* Connections that have been cut count against the library's limit until it has closed them. */
    server.daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, NULL,
        MHD_OPTION_CONNECTION_LIMIT, 2U * MAX_HTTP_CONNECTIONS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)CONNECTION_MEMORY, MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_ended, NULL, MHD_OPTION_END);
    if (server.daemon == NULL || uv_loop_init(&server.loop) != 0 ||
        uv_async_init(&server.loop, &server.doorbell, on_doorbell) != 0)
        return false;
    return thread_start("http", run, NULL) == 0;
}
