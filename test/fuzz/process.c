/* What the console and logins need of a whole process, beyond the simulation's stand-ins. */
#include <errno.h>
#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "../simulation/sockets.h"
#include "admin/control.h"
#include "auth/verifier.h"
#include "net/listener.h"
#include "net/lookup.h"
#include "net/tls.h"
#include "stage.h"

/* The linker's name for the function that a wrapper stands in front of. */
#define REAL(name) __real_##name
#define DECLARE_REAL(name) __typeof__(name) REAL(name)

DECLARE_REAL(close);
DECLARE_REAL(PKCS5_PBKDF2_HMAC);

WRAPPER(int, close, (int fd))
{
    if (!socket_is_simulated(fd))
        return REAL(close)(fd);
    socket_close(socket_of(fd), NULL);
    return 0;
}

WRAPPER(int, socketpair, (int domain, int type, int protocol, int ends[2]))
{
    struct socket *socket = socket_pair();
    ends[0] = socket_descriptor(socket);
    ends[1] = socket_descriptor(socket->peer);
    return 0;
}

static void swallow(struct socket *socket)
{
    buffer_free(&socket->inbox);
    if (socket_peer_closed(socket))
        socket_close(socket, NULL);
}

/* What a client has in place of a socket when it refreshes the cache. */
WRAPPER(int, eventfd, (unsigned count, int flags))
{
    struct socket *socket = socket_pair();
    socket->peer->capacity = SIZE_MAX;
    socket->peer->changed = swallow;
    return socket_descriptor(socket);
}

/* A lying server may ask for a second's worth of iterations. */
WRAPPER(int, PKCS5_PBKDF2_HMAC,
        (const char *password, int length, const uint8_t *salt, int salt_size, int iterations,
         const EVP_MD *digest, int key_size, uint8_t *key))
{
    return REAL(PKCS5_PBKDF2_HMAC)(password, length, salt, salt_size, MIN(iterations, 4), digest, key_size,
                                   key);
}

/* The log */

WRAPPER(bool, log_enabled, (enum log_level level))
{
    return level <= LEVEL_LOG || world_traces;
}

WRAPPER(void, log_about, (const struct log_subject *subject, enum log_level level, const char *message))
{
    stage_hear(bytes_of(message));
    trace("pooler: %s", message);
}

WRAPPER(void, log_write, (enum log_level level, const char *format, ...))
{
    char message[MAX_LOG_MESSAGE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    __wrap_log_about(NULL, level, message);
}

int log_open_file(const char *path)
{
    errno = EACCES;
    return -1;
}

/* Any TLS for clients is refused, so that none is ever begun. */
struct tls_setup *tls_setup_load(const struct config_settings *settings, char **problem)
{
    static char setup;
    if (settings->client_tls_sslmode == SSLMODE_DISABLE)
        return (struct tls_setup *)&setup;
    *problem = xstrdup("TLS is not simulated");
    return NULL;
}

/* clang-format off */
void tls_setup_free(struct tls_setup *setup) {}
void tls_install(struct tls_setup *setup) {}
void log_use_file(int file) {}
bool log_use_syslog(const char *ident, const char *facility) { return true; }
void log_use_json(bool json) {}
void log_set_verbose(int verbose) {}
void listeners_retune(const struct config_settings *settings) {}
void listeners_each(void (*visit)(void *context, int fd, const struct address *address), void *context) {}
bool lookups_configure(const struct config_settings *settings) { return true; }
void lookups_forget_unused(const struct config *config) {}
void lookups_each_host(resolver_host_visitor *visit, void *context) {}
void lookups_each_zone(resolver_zone_visitor *visit, void *context) {}
int lookups_pending(void) { return 0; }
void worker_postpone_alarms(uint64_t until) {}
/* So PAM and LDAP are never asked. */
bool verifier_submit(struct verification *verification) { return false; }
bool verifier_is_busy(void) { return false; }
/* clang-format on */
