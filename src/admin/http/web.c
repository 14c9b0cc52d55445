/* The paths, and the documents that the control thread writes for them. */
#include "web.h"

#include <stdlib.h>

#include "metrics.h"
#include "page_arrays.h"
#include "pool/registry.h"
#include "readiness.h"
#include "web_login.h"
#include "web_panels.h"

/* However often it is asked, the control thread rests for twice the time that a document took, up to this. */
#define LONGEST_REST SECONDS(1)

/* One writing serves every request that came before it began. */
struct document {
    const char *type;
    void (*write)(struct buffer *out);

    struct list waiting; /* these three are the HTTP thread's */
    struct list served_next;
    bool is_ordered;

    struct task task; /* these go back and forth */
    struct buffer text;
    struct alarm rest; /* the control thread's */
};

static struct document documents[] = {
    {"text/plain; version=0.0.4; charset=utf-8", metrics_write_text},
    {JSON_TYPE, metrics_write_json},
    {JSON_TYPE, panels_write_json},
};

static void order(struct document *document);

static void on_written(struct task *task)
{
    struct document *document = CONTAINER_OF(task, struct document, task);
    http_answer_all(&document->served_next,
                    (struct http_reply){HTTP_OK, document->type, buffer_bytes(&document->text)});
    buffer_free(&document->text);
    document->is_ordered = false;
    order(document);
}

static void write_when_rested(struct alarm *rest)
{
    static uint64_t rested_at;
    struct document *document = CONTAINER_OF(rest, struct document, rest);
    uint64_t start = clock_read();
    if (start < rested_at) {
        alarm_set(rest, rested_at);
        return;
    }
    document->write(&document->text);
    uint64_t end = clock_read(), due = 2 * (end - start);
    rested_at = end + (due < LONGEST_REST ? due : LONGEST_REST);
    document->task.run = on_written;
    http_post(&document->task);
}

static void on_ordered(struct task *task)
{
    write_when_rested(&CONTAINER_OF(task, struct document, task)->rest);
}

static void order(struct document *document)
{
    if (document->is_ordered || list_empty(&document->waiting))
        return;
    document->is_ordered = true;
    list_splice(&document->served_next, &document->waiting);
    task_init(&document->task, on_ordered);
    worker_post(worker_count, &document->task);
}

/* Paths */

struct route {
    const char *path;
    void (*serve)(struct http_request *request, const struct route *route);
    struct document *document;
    struct {
        const char *type;
        struct bytes content;
    } file;
    bool needs_login;
    bool is_post;
};

static void serve_document(struct http_request *request, const struct route *route)
{
    if (http_postpone(request, &route->document->waiting))
        order(route->document);
}

static void serve_file(struct http_request *request, const struct route *route)
{
    http_answer(request, (struct http_reply){HTTP_OK, route->file.type, route->file.content});
}

static void serve_health(struct http_request *request, const struct route *route)
{
    (void)route;
    http_answer_text(request, HTTP_OK, "ok");
}

static void serve_readiness(struct http_request *request, const struct route *route)
{
    (void)route;
    const char *obstacle = published_obstacle(http_argument(request, "database"));
    http_answer_text(request, obstacle ? HTTP_UNAVAILABLE : HTTP_OK, obstacle ? obstacle : "ready");
}

static void serve_login(struct http_request *request, const struct route *route)
{
    (void)route;
    web_log_in(request);
}

static void serve_logout(struct http_request *request, const struct route *route)
{
    (void)route;
    web_log_out(request);
}

#define PAGE_FILE(type, array) \
    serve_file, .file = {type "; charset=utf-8", {(const char *)array, sizeof array}}

static const struct route routes[] = {
    {"/metrics", serve_document, &documents[0]},
    {"/status", serve_document, &documents[1]},
    {"/healthz", serve_health},
    {"/readyz", serve_readiness},
    {"/panels", serve_document, &documents[2], .needs_login = true},
    {"/login", serve_login, .is_post = true},
    {"/logout", serve_logout, .is_post = true},
    {"/", PAGE_FILE("text/html", index_html)},
    {"/page.css", PAGE_FILE("text/css", page_css)},
    {"/page.js", PAGE_FILE("text/javascript", page_js)},
    {"/chart.js", PAGE_FILE("text/javascript", chart_js)},
    {"/elements.js", PAGE_FILE("text/javascript", elements_js)},
    {"/pools.js", PAGE_FILE("text/javascript", pools_js)},
    {"/panels.js", PAGE_FILE("text/javascript", panels_js)},
    {"/icon.svg", PAGE_FILE("image/svg+xml", icon_svg)},
};

static bool takes_method(const struct route *route, const char *method)
{
    return route->is_post ? strcmp(method, "POST") == 0
                          : strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
}

static void serve(struct http_request *request)
{
    const struct route *route = routes;
    while (route < routes + COUNT_OF(routes) && strcmp(route->path, request->path) != 0)
        route++;
    if (route == routes + COUNT_OF(routes))
        http_answer_text(request, HTTP_NOT_FOUND, "not found; try /, /metrics, /status, /healthz or /readyz");
    else if (!takes_method(route, request->method))
        http_answer(request,
                    (struct http_reply){HTTP_METHOD_NOT_ALLOWED, .body = bytes_of("method not allowed\n"),
                                        "Allow", route->is_post ? "POST" : "GET, HEAD"});
    else if (!route->needs_login || web_check_login(request))
        route->serve(request, route);
}

void web_start(void)
{
    if (configured()->http_listen == NULL)
        return;
    for (size_t i = 0; i < COUNT_OF(documents); i++) {
        list_init(&documents[i].waiting);
        list_init(&documents[i].served_next);
        alarm_init(&documents[i].rest, write_when_rested);
    }
    readiness_start();
    if (!http_start(serve, configured())) {
        log_write(LEVEL_FATAL, "could not start the HTTP server");
        _Exit(EXIT_FAILURE);
    }
}

void web_set_accepting(bool accepting)
{
    if (configured()->http_listen != NULL)
        http_set_accepting(accepting);
}

bool web_is_busy(void)
{
    return configured()->http_listen != NULL && !http_has_wound_down();
}

/* Logins and sessions are judged by the published configuration. */
void web_note_reload(void)
{
    if (configured()->http_listen != NULL)
        readiness_publish();
}

/* Alone on its port, a process that is shutting down goes on saying so. */
void web_note_shutdown(void)
{
    if (configured()->http_listen != NULL && configured()->so_reuseport)
        http_leave_port();
}
