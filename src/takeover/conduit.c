/* A letter is its type, its number of descriptors, its token and its body's size, then the body. The
 * descriptors travel with its first byte, and so never arrive after it. */
#include "conduit.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "wire/writer.h"

enum {
    LETTER_HEADER_SIZE = 14,
    MAX_BODY_SIZE = 1 << 30,
    FDS_SIZE = MAX_LETTER_FDS * sizeof(int),
    READ_SIZE = 64 * 1024,
    READS_PER_TURN = 256,
};

struct conduit {
    uv_poll_t poll;
    int fd;
    const struct conduit_events *events;
    struct task catch_up;
    struct list outgoing; /* letters, by their task's link */
    size_t sent;          /* of the first */
    struct buffer input;
    struct buffer input_fds; /* FDS_SIZE for each letter that has any */
    bool is_broken;
    bool is_parting;
    bool is_closed;
};

union descriptors {
    struct cmsghdr alignment;
    char space[CMSG_SPACE(FDS_SIZE)];
};

static struct letter *first_outgoing(const struct conduit *conduit)
{
    return list_first(&conduit->outgoing, struct letter, task.link);
}

static ssize_t send_part(struct conduit *conduit, const struct letter *letter)
{
    struct buffer header = {0};
    put_byte(&header, letter->type);
    put_byte(&header, (char)letter->fd_count);
    put_u64(&header, letter->token);
    put_u32(&header, (uint32_t)buffer_size(&letter->body));
    size_t of_header = bytes_first(buffer_bytes(&header), conduit->sent).size;
    struct bytes head = bytes_after(buffer_bytes(&header), of_header),
                 body = bytes_after(buffer_bytes(&letter->body), conduit->sent - of_header);
    struct iovec parts[] = {{(void *)head.data, head.size}, {(void *)body.data, body.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    union descriptors descriptors = {0};
    size_t fds_size = letter->fd_count * sizeof(int);
    if (conduit->sent == 0 && fds_size > 0) {
        descriptors.alignment = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fds_size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(descriptors.space + CMSG_LEN(0), letter->fds, fds_size);
        message.msg_control = &descriptors;
        message.msg_controllen = CMSG_SPACE(fds_size);
    }
    ssize_t sent = sendmsg(conduit->fd, &message, MSG_NOSIGNAL);
    /* Anything else is a shortage that passes, and must not look to the other process as if this one had
     * gone. */
    conduit->is_broken |= sent < 0 && (errno == EPIPE || errno == ECONNRESET);
    buffer_free(&header);
    return sent;
}

static void drop_first(struct conduit *conduit)
{
    struct letter *letter = first_outgoing(conduit);
    list_remove(&letter->task.link);
    letter_free(letter);
    conduit->sent = 0;
}

static void flush(struct conduit *conduit)
{
    for (const struct letter *letter; !conduit->is_broken && (letter = first_outgoing(conduit)) != NULL;) {
        ssize_t sent = send_part(conduit, letter);
        if (sent < 0)
            return;
        conduit->sent += (size_t)sent;
        if (conduit->sent == LETTER_HEADER_SIZE + buffer_size(&letter->body))
            drop_first(conduit);
    }
}

/* A read ends behind the first byte that has descriptors, so it brings those of at most one letter. */
static void keep_descriptors(struct conduit *conduit, const struct msghdr *message)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(message);
    if (control == NULL && !(message->msg_flags & MSG_CTRUNC))
        return;
    char *fds = memset(buffer_extend(&conduit->input_fds, FDS_SIZE), -1, FDS_SIZE);
    if (control != NULL && control->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(control), control->cmsg_len - CMSG_LEN(0));
}

/* Returns false if there is nothing to read. */
static bool receive(struct conduit *conduit)
{
    union descriptors descriptors;
    conduit->input.has_secret = true;
    struct iovec space = {buffer_reserve(&conduit->input, READ_SIZE), READ_SIZE};
    struct msghdr message = {.msg_iov = &space,
                             .msg_iovlen = 1,
                             .msg_control = &descriptors,
                             .msg_controllen = sizeof descriptors};
    ssize_t size = recvmsg(conduit->fd, &message, MSG_CMSG_CLOEXEC);
    if (size <= 0) {
        conduit->is_broken |= size == 0 || (errno != EAGAIN && errno != EINTR);
        return false;
    }
    buffer_extend(&conduit->input, (size_t)size);
    keep_descriptors(conduit, &message);
    return true;
}

static struct letter *take_letter(struct conduit *conduit)
{
    struct reader in = reader_over(buffer_bytes(&conduit->input));
    char type = reader_byte(&in);
    unsigned fd_count = (uint8_t)reader_byte(&in);
    uint64_t token = reader_u64(&in);
    uint32_t size = reader_u32(&in);
    size_t fds_size = fd_count > 0 ? FDS_SIZE : 0;
    if (!in.failed &&
        (size > MAX_BODY_SIZE || fd_count > MAX_LETTER_FDS || fds_size > buffer_size(&conduit->input_fds))) {
        conduit->is_broken = true;
        return NULL;
    }
    struct bytes body = reader_bytes(&in, size);
    if (in.failed)
        return NULL;
    struct letter *letter = letter_new(type, token);
    buffer_append_bytes(&letter->body, body);
    buffer_consume(&conduit->input, LETTER_HEADER_SIZE + body.size);
    letter->fd_count = fd_count;
    memcpy(letter->fds, buffer_bytes(&conduit->input_fds).data, fds_size);
    buffer_consume(&conduit->input_fds, fds_size);
    return letter;
}

static void on_poll(uv_poll_t *poll, int status, int ready);

static void watch(struct conduit *conduit)
{
    if (conduit->events != NULL)
        uv_poll_start(&conduit->poll, UV_READABLE | (conduit_is_flushed(conduit) ? 0 : UV_WRITABLE), on_poll);
}

void conduit_catch_up(struct conduit *conduit)
{
    flush(conduit);
    int reads = 0;
    do {
        for (struct letter *letter; !conduit->is_closed && (letter = take_letter(conduit)) != NULL;)
            conduit->events->letter(letter);
    } while (!conduit->is_closed && reads++ < READS_PER_TURN && receive(conduit));
    if (conduit->is_closed)
        return;
    if (conduit->is_parting && (conduit->is_broken || conduit_is_flushed(conduit)))
        conduit_close(conduit);
    else if (conduit->is_broken && reads <= READS_PER_TURN)
        conduit->events->broken();
    else
        watch(conduit);
}

static void on_poll(uv_poll_t *poll, int status, int ready)
{
    (void)status;
    (void)ready;
    conduit_catch_up(CONTAINER_OF(poll, struct conduit, poll));
}

static void on_catch_up(struct task *task)
{
    conduit_catch_up(CONTAINER_OF(task, struct conduit, catch_up));
}

struct conduit *conduit_open(int fd)
{
    struct conduit *conduit = xcalloc(1, sizeof *conduit);
    conduit->fd = fd;
    list_init(&conduit->outgoing);
    task_init(&conduit->catch_up, on_catch_up);
    uv_poll_init(worker_loop(), &conduit->poll, fd);
    return conduit;
}

void conduit_watch(struct conduit *conduit, const struct conduit_events *events)
{
    conduit->events = events;
    worker_defer(&conduit->catch_up);
}

void conduit_part(struct conduit *conduit)
{
    static const struct conduit_events ignoring = {.letter = letter_free};
    conduit->is_parting = true;
    conduit_watch(conduit, &ignoring);
}

void conduit_send(struct conduit *conduit, struct letter *letter)
{
    list_append(&conduit->outgoing, &letter->task.link);
    if (conduit->events != NULL)
        worker_defer(&conduit->catch_up);
}

bool conduit_is_flushed(const struct conduit *conduit)
{
    return list_empty(&conduit->outgoing);
}

struct letter *conduit_await(struct conduit *conduit, uint64_t patience)
{
    uint64_t deadline = clock_read() + patience;
    struct letter *letter;
    while ((letter = take_letter(conduit)) == NULL) {
        flush(conduit);
        if (receive(conduit))
            continue;
        struct pollfd wanted = {conduit->fd, POLLIN | (conduit_is_flushed(conduit) ? 0 : POLLOUT)};
        if (conduit->is_broken || poll(&wanted, 1, (int)(clock_since(deadline, clock_read()) / 1000)) == 0)
            break;
    }
    return letter;
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct conduit, poll));
}

void conduit_close(struct conduit *conduit)
{
    flush(conduit);
    while (!conduit_is_flushed(conduit))
        drop_first(conduit);
    for (struct reader fds = reader_over(buffer_bytes(&conduit->input_fds)); fds.left.size > 0;) {
        int fd;
        memcpy(&fd, reader_bytes(&fds, sizeof fd).data, sizeof fd);
        if (fd >= 0)
            close(fd);
    }
    buffer_free(&conduit->input);
    buffer_free(&conduit->input_fds);
    list_remove(&conduit->catch_up.link);
    conduit->is_closed = true;
    uv_close((uv_handle_t *)&conduit->poll, on_closed);
    close(conduit->fd);
}
