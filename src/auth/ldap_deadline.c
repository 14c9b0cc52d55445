#include "ldap_deadline.h"

#include <errno.h>
#include <poll.h>

#include "util/clock.h"

static int attach(Sockbuf_IO_Desc *layer, void *deadline)
{
    layer->sbiod_pvt = deadline;
    return 0;
}

static int pass_control(Sockbuf_IO_Desc *layer, int option, void *argument)
{
    return LBER_SBIOD_CTRL_NEXT(layer, option, argument);
}

static ber_slen_t read_in_time(Sockbuf_IO_Desc *layer, void *data, ber_len_t size)
{
    struct deadline *deadline = layer->sbiod_pvt;
    struct pollfd socket = {.events = POLLIN};
    ber_sockbuf_ctrl(layer->sbiod_sb, LBER_SB_OPT_GET_FD, &socket.fd);
    int left = (int)(clock_since(deadline->at, clock_read()) / MILLISECONDS(1));
    if (left > 0 && poll(&socket, 1, left) > 0)
        return LBER_SBIOD_READ_NEXT(layer, data, size);
    deadline->missed = true;
    errno = ETIMEDOUT;
    return -1;
}

static ber_slen_t write_and_restart(Sockbuf_IO_Desc *layer, void *data, ber_len_t size)
{
    struct deadline *deadline = layer->sbiod_pvt;
    deadline->at = clock_read() + SECONDS(DIRECTORY_TIMEOUT_SECONDS);
    return LBER_SBIOD_WRITE_NEXT(layer, data, size);
}

bool deadline_install(struct deadline *deadline, LDAP *connection)
{
    static Sockbuf_IO layer = {
        .sbi_setup = attach,
        .sbi_ctrl = pass_control,
        .sbi_read = read_in_time,
        .sbi_write = write_and_restart,
    };
    Sockbuf *stack = NULL;
    return ldap_get_option(connection, LDAP_OPT_SOCKBUF, &stack) == LDAP_OPT_SUCCESS &&
           ber_sockbuf_add_io(stack, &layer, LBER_SBIOD_LEVEL_PROVIDER + 1, deadline) == 0;
}
