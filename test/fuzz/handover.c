/* Letters from an old process, through the real conduit. In a script, l is followed by the letter's type, a
 * digit as its token, a digit that says which descriptors come with it (1 a client's, 2 a server's, 4 one
 * that found no room), and its body. After l! come bytes without a frame. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "../../src/takeover/dialogue.h"
#include "handover/transfer.h"
#include "puppet.h"
#include "script.h"
#include "wire/writer.h"

enum {
    WITH_CLIENT = 1,
    WITH_SERVER = 2,
    WITH_LOSS = 4,
};

static struct conduit *conduit;
static uv_handle_t *closing;
static struct buffer unread;
static int fds[MAX_LETTER_FDS];
static size_t fd_count;
static bool has_fds, has_lost_frame;
/* What the letter on its way must arrive as. */
static struct buffer posted;

/* The conduit's socket, which gives its bytes in arbitrary pieces. */

WRAPPER(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags))
{
    errno = EAGAIN;
    if (buffer_size(&unread) == 0)
        return -1;
    size_t size = between(1, buffer_size(&unread));
    memcpy(message->msg_iov->iov_base, buffer_bytes(&unread).data, size);
    buffer_consume(&unread, size);
    struct cmsghdr *control = message->msg_control;
    *control = (struct cmsghdr){CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(control), fds, fd_count * sizeof(int));
    message->msg_controllen = fd_count > 0 ? CMSG_SPACE(fd_count * sizeof(int)) : 0;
    message->msg_flags = has_fds && fd_count == 0 ? MSG_CTRUNC : 0;
    fd_count = 0;
    has_fds = false;
    return (ssize_t)size;
}

WRAPPER(uv_loop_t *, worker_loop, (void))
{
    return NULL;
}

WRAPPER(int, uv_poll_init, (uv_loop_t * loop, uv_poll_t *poll, int fd))
{
    return 0;
}

WRAPPER(int, uv_poll_start, (uv_poll_t * poll, int events, uv_poll_cb callback))
{
    return 0;
}

WRAPPER(void, uv_close, (uv_handle_t * handle, uv_close_cb closed))
{
    closing = handle;
    closing->close_cb = closed;
}

/* The old process counts truthfully, so whatever it offers has a seat. */
static void take_lease(struct reader in)
{
    struct pool *pool = transfer_find_pool(&in);
    read_lease_report(&in);
    if (pool != NULL) {
        cession_update(pool, &(struct lease_report){.inside_change = 1});
        pool->holds--;
    }
}

static void on_letter(struct letter *letter)
{
    expect(has_lost_frame || bytes_equal(buffer_bytes(&letter->body), buffer_bytes(&posted)));
    buffer_free(&posted);
    struct reader in = reader_over(buffer_bytes(&letter->body));
    if (letter->type == LETTER_LEASE || (letter->type == LETTER_OFFER && reader_byte(&in) != CARGO_CLIENT))
        take_lease(in);
    if (letter->type == LETTER_OFFER || letter->type == LETTER_RELEASE || letter->type == LETTER_WITHDRAW) {
        arrivals_take(letter);
        return;
    }
    if (letter->type == LETTER_STATE)
        state_adopt(letter);
    letter_free(letter);
}

static void on_broken(void)
{
    expect(has_lost_frame);
}

static void put_letter(char type, struct bytes line)
{
    unsigned token = take_byte(&line) % 4, enclosed = take_byte(&line);
    if (enclosed & WITH_CLIENT)
        fds[fd_count++] = socket_descriptor(script_adopt_client(token));
    if (enclosed & WITH_SERVER)
        fds[fd_count++] = socket_descriptor(puppet_adopt());
    size_t announced = fd_count + (fd_count < MAX_LETTER_FDS && (enclosed & WITH_LOSS));
    has_fds = announced > 0;
    script_put_message(&posted, RAW, line);
    put_byte(&unread, type);
    put_byte(&unread, (char)announced);
    put_u64(&unread, token);
    put_value(&unread, buffer_bytes(&posted));
}

static void take_letter(struct bytes line)
{
    static const struct conduit_events events = {on_letter, on_broken};
    worker_index = worker_count;
    if (conduit == NULL) {
        conduit = conduit_open(-1);
        conduit_watch(conduit, &events);
        arrivals_begin(letter_free, NULL);
    }
    char type = (char)take_byte(&line);
    has_lost_frame |= type == RAW;
    if (type == RAW)
        script_put_message(&unread, RAW, line);
    else
        put_letter(type, line);
    while (buffer_size(&unread) > 0)
        conduit_catch_up(conduit);
    conduit_catch_up(conduit);
    expect(has_lost_frame || buffer_size(&posted) == 0);
    buffer_free(&posted);
}

static void end(void)
{
    if (conduit == NULL)
        return;
    worker_index = worker_count;
    conduit_close(conduit);
    closing->close_cb(closing);
    conduit = NULL;
    has_lost_frame = false;
    arrivals_end();
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next)
        cession_end(pool);
    struct letter *blank = letter_new(LETTER_STATE, 0);
    put_u16(&blank->body, 0);
    state_adopt(blank);
    letter_free(blank);
}

void fuzz_handover(struct bytes input)
{
    script_play(input, &(struct cast){
                           .servers_lie = true, .has_console = true, .take_letter = take_letter, .end = end});
}
