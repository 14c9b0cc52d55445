/* An HTTP server on a thread of its own, so that neither a slow client nor a busy console holds up the other.
 * It takes requests without a body. Everything here is for that thread, unless it says otherwise. */
#pragma once

#include "config/config.h"
#include "net/address.h"
#include "net/worker.h"
#include "util/bytes.h"

enum http_status {
    HTTP_OK = 200,
    HTTP_UNAUTHORIZED = 401,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_CONTENT_TOO_LARGE = 413,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_UNAVAILABLE = 503,
};

/* Valid until it is answered, or has left the queue that it was postponed to. */
struct http_request {
    const char *method;
    const char *path;
    struct address remote;
    struct address local;
    struct list link;
};

struct http_reply {
    enum http_status status;
    const char *type; /* NULL for plain text */
    struct bytes body;
    const char *header; /* one more, or NULL */
    const char *value;
};

/* For the control thread, once http_sockets are open. `serve` has to answer or postpone. */
bool http_start(void (*serve)(struct http_request *request), const struct config_settings *settings);
/* From any thread. While it is off, connections stay queued for another process, and those that are here
 * close once they are answered. */
void http_set_accepting(bool accepting);
/* From any thread: it is not accepting, and has no connection left. */
bool http_has_wound_down(void);
/* From any thread, for good: the kernel is to give connections to the other processes on the port. */
void http_leave_port(void);
/* From any thread. */
void http_post(struct task *task);
uv_loop_t *http_loop(void);

/* NULL if there is none. */
const char *http_header(const struct http_request *request, const char *name);
const char *http_argument(const struct http_request *request, const char *name);
/* Of Basic authentication. If it has any, the caller frees both. */
bool http_credentials(const struct http_request *request, char **user, char **password);

/* Copies the reply. */
void http_answer(struct http_request *request, struct http_reply reply);
void http_answer_text(struct http_request *request, enum http_status status, const char *line);
/* Puts the request on the queue, which it leaves when it is answered or runs out of time. If too many are
 * waiting, it is answered with an error instead, and this returns false. */
bool http_postpone(struct http_request *request, struct list *queue);
void http_answer_all(struct list *queue, struct http_reply reply);
