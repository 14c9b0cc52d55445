/* A letter is its type, its number of descriptors, its token and its body's size, then the body. The
 * descriptors travel with its first byte, and so never arrive after it. */
#include "channel.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "wire/writer.h"

enum {
    LETTER_HEADER_SIZE = 14,
    MAX_BODY_SIZE = 1 << 30,
    READ_SIZE = 64 * 1024,
    READS_PER_TURN = 256,
};

struct channel {
    uv_poll_t poll;
    int fd;
    const struct channel_events *events;
    struct task catch_up;
    struct list outgoing; /* letters, by their task's link */
    size_t sent;          /* of the first */
    struct buffer input;
    struct buffer input_fds;
    bool is_broken;
    bool is_closed;
};

union descriptors {
    struct cmsghdr alignment;
    char space[CMSG_SPACE(MAX_LETTER_FDS * sizeof(int))];
};

static struct letter *first_outgoing(const struct channel *channel)
{
    return list_first(&channel->outgoing, struct letter, task.link);
}

static ssize_t send_part(struct channel *channel, const struct letter *letter)
{
    struct buffer header = {0};
    put_byte(&header, letter->type);
    put_byte(&header, (char)letter->fd_count);
    put_u64(&header, letter->token);
    put_u32(&header, (uint32_t)buffer_size(&letter->body));
    size_t of_header = bytes_first(buffer_bytes(&header), channel->sent).size;
    struct bytes head = bytes_after(buffer_bytes(&header), of_header),
                 body = bytes_after(buffer_bytes(&letter->body), channel->sent - of_header);
    struct iovec parts[] = {{(void *)head.data, head.size}, {(void *)body.data, body.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    union descriptors descriptors = {0};
    size_t fds_size = letter->fd_count * sizeof(int);
    if (channel->sent == 0 && fds_size > 0) {
        descriptors.alignment = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fds_size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(descriptors.space + CMSG_LEN(0), letter->fds, fds_size);
        message.msg_control = &descriptors;
        message.msg_controllen = CMSG_SPACE(fds_size);
    }
    ssize_t sent = sendmsg(channel->fd, &message, MSG_NOSIGNAL);
    channel->is_broken |= sent < 0 && errno != EAGAIN && errno != EINTR;
    buffer_free(&header);
    return sent;
}

static void drop_first(struct channel *channel)
{
    struct letter *letter = first_outgoing(channel);
    list_remove(&letter->task.link);
    letter_free(letter);
    channel->sent = 0;
}

static void flush(struct channel *channel)
{
    for (const struct letter *letter; !channel->is_broken && (letter = first_outgoing(channel)) != NULL;) {
        ssize_t sent = send_part(channel, letter);
        if (sent < 0)
            return;
        channel->sent += (size_t)sent;
        if (channel->sent == LETTER_HEADER_SIZE + buffer_size(&letter->body))
            drop_first(channel);
    }
}

/* Returns false if there is nothing to read. Descriptors that do not fit under the limit break the channel.
 */
static bool receive(struct channel *channel)
{
    union descriptors descriptors;
    struct iovec space = {buffer_reserve(&channel->input, READ_SIZE), READ_SIZE};
    struct msghdr message = {.msg_iov = &space,
                             .msg_iovlen = 1,
                             .msg_control = &descriptors,
                             .msg_controllen = sizeof descriptors};
    ssize_t size = recvmsg(channel->fd, &message, MSG_CMSG_CLOEXEC);
    if (size <= 0) {
        channel->is_broken |= size == 0 || (errno != EAGAIN && errno != EINTR);
        return false;
    }
    buffer_extend(&channel->input, (size_t)size);
    const struct cmsghdr *control = CMSG_FIRSTHDR(&message);
    if (control != NULL && control->cmsg_type == SCM_RIGHTS)
        buffer_append(&channel->input_fds, descriptors.space + CMSG_LEN(0), control->cmsg_len - CMSG_LEN(0));
    return true;
}

static struct letter *take_letter(struct channel *channel)
{
    struct reader in = reader_over(buffer_bytes(&channel->input));
    char type = reader_byte(&in);
    unsigned fd_count = (uint8_t)reader_byte(&in);
    uint64_t token = reader_u64(&in);
    uint32_t size = reader_u32(&in);
    size_t fds_size = fd_count * sizeof(int);
    if (!in.failed &&
        (size > MAX_BODY_SIZE || fd_count > MAX_LETTER_FDS || fds_size > buffer_size(&channel->input_fds))) {
        channel->is_broken = true;
        return NULL;
    }
    struct bytes body = reader_bytes(&in, size);
    if (in.failed)
        return NULL;
    struct letter *letter = letter_new(type, token);
    buffer_append_bytes(&letter->body, body);
    explicit_bzero((char *)body.data, body.size);
    buffer_consume(&channel->input, LETTER_HEADER_SIZE + body.size);
    letter->fd_count = fd_count;
    memcpy(letter->fds, buffer_bytes(&channel->input_fds).data, fds_size);
    buffer_consume(&channel->input_fds, fds_size);
    return letter;
}

static void on_poll(uv_poll_t *poll, int status, int ready);

static void watch(struct channel *channel)
{
    if (channel->events != NULL)
        uv_poll_start(&channel->poll, UV_READABLE | (channel_is_flushed(channel) ? 0 : UV_WRITABLE), on_poll);
}

void channel_catch_up(struct channel *channel)
{
    flush(channel);
    int reads = 0;
    do {
        for (struct letter *letter; !channel->is_closed && (letter = take_letter(channel)) != NULL;)
            channel->events->letter(letter);
    } while (!channel->is_closed && reads++ < READS_PER_TURN && receive(channel));
    if (!channel->is_closed && channel->is_broken && reads <= READS_PER_TURN)
        channel->events->broken();
    else if (!channel->is_closed)
        watch(channel);
}

static void on_poll(uv_poll_t *poll, int status, int ready)
{
    (void)status;
    (void)ready;
    channel_catch_up(CONTAINER_OF(poll, struct channel, poll));
}

static void on_catch_up(struct task *task)
{
    channel_catch_up(CONTAINER_OF(task, struct channel, catch_up));
}

struct channel *channel_open(int fd)
{
    struct channel *channel = xcalloc(1, sizeof *channel);
    channel->fd = fd;
    list_init(&channel->outgoing);
    task_init(&channel->catch_up, on_catch_up);
    uv_poll_init(worker_loop(), &channel->poll, fd);
    return channel;
}

void channel_watch(struct channel *channel, const struct channel_events *events)
{
    channel->events = events;
    worker_defer(&channel->catch_up);
}

void channel_send(struct channel *channel, struct letter *letter)
{
    list_append(&channel->outgoing, &letter->task.link);
    if (channel->events != NULL)
        worker_defer(&channel->catch_up);
}

bool channel_is_flushed(const struct channel *channel)
{
    return list_empty(&channel->outgoing);
}

struct letter *channel_await(struct channel *channel, uint64_t patience)
{
    uint64_t deadline = clock_read() + patience;
    struct letter *letter;
    while ((letter = take_letter(channel)) == NULL) {
        flush(channel);
        if (receive(channel))
            continue;
        struct pollfd wanted = {channel->fd, POLLIN | (channel_is_flushed(channel) ? 0 : POLLOUT)};
        if (channel->is_broken || poll(&wanted, 1, (int)(clock_since(deadline, clock_read()) / 1000)) == 0)
            break;
    }
    return letter;
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct channel, poll));
}

void channel_close(struct channel *channel)
{
    flush(channel);
    while (!channel_is_flushed(channel))
        drop_first(channel);
    for (struct reader fds = reader_over(buffer_bytes(&channel->input_fds)); fds.left.size > 0;) {
        int fd;
        memcpy(&fd, reader_bytes(&fds, sizeof fd).data, sizeof fd);
        close(fd);
    }
    buffer_free(&channel->input);
    buffer_free(&channel->input_fds);
    list_remove(&channel->catch_up.link);
    channel->is_closed = true;
    uv_close((uv_handle_t *)&channel->poll, on_closed);
    close(channel->fd);
}
