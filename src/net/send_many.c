#include "send_many.h"

#include <errno.h>
#include <sys/socket.h>

#ifdef HAVE_LIBURING
#include <liburing.h>

static _Thread_local struct io_uring own_ring;
static _Thread_local enum {
    UNTRIED,
    USABLE,
    UNUSABLE
} ring_state;

/* Containers often forbid io_uring. */
static struct io_uring *usable_ring(void)
{
    if (ring_state == UNTRIED)
        ring_state =
            io_uring_queue_init(MAX_SENDS, &own_ring, IORING_SETUP_SUBMIT_ALL) == 0 ? USABLE : UNUSABLE;
    return ring_state == USABLE ? &own_ring : NULL;
}

/* With MSG_DONTWAIT each send is over when the submission returns. */
static bool send_through_ring(struct sending *sendings, size_t count)
{
    struct io_uring *ring = count > 1 ? usable_ring() : NULL;
    if (ring == NULL)
        return false;
    for (struct sending *each = sendings; each < sendings + count; each++) {
        struct io_uring_sqe *entry = io_uring_get_sqe(ring);
        io_uring_prep_send(entry, each->fd, each->bytes.data, each->bytes.size, MSG_NOSIGNAL | MSG_DONTWAIT);
        io_uring_sqe_set_data(entry, each);
        each->result = -EAGAIN;
    }
    for (size_t done = 0; done < count;) {
        struct io_uring_cqe *completion;
        if (io_uring_peek_cqe(ring, &completion) == 0) {
            ((struct sending *)io_uring_cqe_get_data(completion))->result = completion->res;
            io_uring_cqe_seen(ring, completion);
            done++;
            continue;
        }
        int submitted = io_uring_submit_and_wait(ring, 1);
        if (submitted < 0 && submitted != -EINTR) {
            /* The kernel is short of memory. What it has not taken goes with the ring, and is sent later. */
            io_uring_queue_exit(ring);
            ring_state = UNTRIED;
            break;
        }
    }
    return true;
}
#endif

void send_many(struct sending *sendings, size_t count)
{
#ifdef HAVE_LIBURING
    if (send_through_ring(sendings, count))
        return;
#endif
    for (struct sending *each = sendings; each < sendings + count; each++) {
        ssize_t sent = send(each->fd, each->bytes.data, each->bytes.size, MSG_NOSIGNAL);
        each->result = sent < 0 ? -errno : sent;
    }
}
