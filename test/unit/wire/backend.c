#include "backend.h"

#include <assert.h>
#include <string.h>

#include "../seeded.h"

static void flush(struct backend *backend)
{
    backend->flushed = backend->written;
}

static void write_reply(struct backend *backend, struct reply reply)
{
    assert(backend->written < MAX_REPLIES);
    backend->replies[backend->written++] = reply;
    if (strchr("ZEGN!", reply.type))
        flush(backend);
}

static void say(struct backend *backend, const char *types)
{
    for (; *types != '\0'; types++) {
        write_reply(backend, (struct reply){*types, backend->running});
        if (one_in(backend->choices, 16))
            backend_fidget(backend);
    }
}

static void say_last(struct backend *backend, char type)
{
    write_reply(backend, (struct reply){type, backend->running, true});
}

static bool runs_extended(const struct backend *backend)
{
    return strchr("PBDEC", backend->requests[backend->running].type) != NULL;
}

static void become_ready(struct backend *backend)
{
    backend->in_batch = backend->may_fail_commit = false;
    say_last(backend, 'Z');
}

static void raise_error(struct backend *backend)
{
    backend->copying = backend->may_fail_commit = false;
    if (runs_extended(backend)) {
        say_last(backend, 'E');
        backend->skipping = true;
    } else {
        say(backend, "E");
        become_ready(backend);
    }
}

static bool fails(struct backend *backend)
{
    bool failed = one_in(backend->choices, backend->error_odds);
    if (failed)
        raise_error(backend);
    return failed;
}

static void start_copy(struct backend *backend)
{
    backend->copies_left--;
    backend->copying = true;
    say(backend, "G");
}

static void continue_query(struct backend *backend, size_t least_statements)
{
    static const char *const results[] = {"", "T", "TDD", "Hc", "Hddc"};
    for (size_t left = least_statements + pick(backend->choices, 2); left > 0; left--) {
        say(backend, PICK(backend->choices, results));
        if (fails(backend))
            return;
        say(backend, "C");
    }
    if (fails(backend))
        return;
    if (backend->copies_left > 0)
        start_copy(backend);
    else
        become_ready(backend);
}

static void run_query(struct backend *backend)
{
    if (backend->copies_left == 0 && one_in(backend->choices, 8)) {
        say(backend, "I");
        become_ready(backend);
    } else {
        continue_query(backend, backend->copies_left == 0);
    }
}

/* The last reply of the chosen outcome ends the request, unless an error takes its place. */
static void answer(struct backend *backend, const char *const *outcomes, size_t count)
{
    const char *types = outcomes[pick(backend->choices, count)];
    for (; types[1] != '\0'; types++)
        say(backend, (char[]){*types, '\0'});
    if (!fails(backend))
        say_last(backend, *types);
}

static void run_extended(struct backend *backend, char type)
{
    static const char *const executed[] = {"C", "DDC", "Ds", "I", "HdcC"};
    static const char *const described[] = {"T", "n", "tT", "tn"};
    backend->in_batch = backend->may_fail_commit = true;
    if (fails(backend))
        return;
    if (type == 'E' && backend->copies_left > 0)
        start_copy(backend);
    else if (type == 'E')
        answer(backend, executed, COUNT_OF(executed));
    else if (type == 'D')
        answer(backend, described, COUNT_OF(described));
    else
        say_last(backend, type == 'P' ? '1' : type == 'B' ? '2' : '3');
}

static void run_command(struct backend *backend, struct request *request)
{
    if (backend->skipping && request->type != 'S') {
        request->discarded = true;
        return;
    }
    backend->running = (int)(request - backend->requests);
    backend->copies_left = request->copies;
    switch (request->type) {
    case 'd':
    case 'c':
    case 'f':
        break;
    case 'H':
        flush(backend);
        break;
    case 'S':
        backend->skipping = false;
        if (!backend->may_fail_commit || !fails(backend))
            become_ready(backend);
        break;
    case 'Q':
        run_query(backend);
        break;
    case 'F':
        if (!fails(backend)) {
            say(backend, "V");
            become_ready(backend);
        }
        break;
    default:
        run_extended(backend, request->type);
    }
}

static void finish_copy(struct backend *backend)
{
    backend->copying = false;
    if (runs_extended(backend)) {
        say_last(backend, 'C');
    } else {
        say(backend, "C");
        continue_query(backend, 0);
    }
}

static void read_in_copy(struct backend *backend, char type)
{
    if (type == 'c') {
        if (!fails(backend))
            finish_copy(backend);
    } else if (type == 'f') {
        raise_error(backend);
    } else if (strchr("dSH", type) == NULL) {
        /* The error comes in the middle of reading a message, so the server gives up the connection. */
        write_reply(backend, (struct reply){'E', backend->running, runs_extended(backend)});
        write_reply(backend, (struct reply){FATAL_REPLY, NO_CAUSE});
        backend->dead = true;
    }
}

bool backend_step(struct backend *backend)
{
    if (backend->dead)
        return false;
    if (backend->copying && fails(backend))
        return true;
    if (backend->read == backend->sent)
        return false;
    struct request *request = &backend->requests[backend->read++];
    if (backend->copying)
        read_in_copy(backend, request->type);
    else
        run_command(backend, request);
    return true;
}

void backend_fidget(struct backend *backend)
{
    if (one_in(backend->choices, 4))
        flush(backend);
    else
        write_reply(backend, (struct reply){"NAS"[pick(backend->choices, 3)], NO_CAUSE});
}

bool backend_deliver(struct backend *backend, struct reply *reply)
{
    if (backend->delivered == backend->flushed)
        return false;
    *reply = backend->replies[backend->delivered++];
    return true;
}

bool backend_at_rest(const struct backend *backend)
{
    for (int i = backend->read; i < backend->sent; i++) {
        if (strchr("dcfH", backend->requests[i].type) == NULL)
            return false;
    }
    for (int i = backend->delivered; i < backend->written; i++) {
        if (backend->replies[i].cause != NO_CAUSE)
            return false;
    }
    return !backend->copying && !backend->skipping && !backend->in_batch && !backend->dead;
}
