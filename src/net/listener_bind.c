/* Where the listening sockets come from: they are bound, inherited from a predecessor, or adopted from the
 * service manager. */
#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "inherited.h"
#include "listener_list.h"
#include "net/listener.h"
#include "net/socket.h"

static struct inherited inherited;
static bool were_activated;
static char *socket_file;

void listeners_inherit(int fd, bool was_activated)
{
    inherited_add(&inherited, fd);
    were_activated = was_activated;
}

void listeners_drop_inherited(void)
{
    inherited_close(&inherited);
}

bool listeners_were_activated(void)
{
    return were_activated;
}

static int socket_option(int fd, int option)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

bool listeners_adopt(int fd, const struct config_settings *settings)
{
    int family = socket_option(fd, SO_DOMAIN);
    if ((family != AF_INET && family != AF_INET6 && family != AF_UNIX) ||
        socket_option(fd, SO_TYPE) != SOCK_STREAM || !socket_option(fd, SO_ACCEPTCONN)) {
        log_write(LEVEL_FATAL, "descriptor %d is not a listening TCP or Unix stream socket", fd);
        return false;
    }
    listener_tune(fd, family, settings);
    listener_add(fd, true, settings);
    were_activated = true;
    return true;
}

static bool adopt_inherited(const struct config_settings *settings)
{
    for (int fd; (fd = inherited_take(&inherited, NULL)) >= 0;) {
        if (!listeners_adopt(fd, settings))
            return false;
    }
    return true;
}

static bool start_listening(int fd, const struct endpoint *endpoint, const struct config_settings *settings)
{
    listener_tune(fd, endpoint->address.ss_family, settings);
    if (listen(fd, settings->listen_backlog) != 0)
        return false;
    listener_add(fd, false, settings);
    return true;
}

/* Returns whether an address was in use. */
static bool bind_tcp(const char *host, const struct config_settings *settings)
{
    struct local_endpoints found;
    const char *problem = local_endpoints_find(&found, host, settings->listen_port);
    if (problem != NULL)
        log_write(LEVEL_WARNING, "cannot listen on %s: %s", host, problem);
    bool is_in_use = false;
    for (const struct endpoint *each = found.endpoints; each < found.endpoints + found.count; each++) {
        struct address address = address_of(each, 0);
        char text[ADDRESS_TEXT_SIZE];
        int fd = inherited_take(&inherited, &address);
        fd = fd >= 0 ? fd : socket_bind(each, settings);
        if (fd >= 0 && start_listening(fd, each, settings)) {
            log_write(LEVEL_LOG, "listening on %s", address_text(&address, text));
            continue;
        }
        int error = errno;
        is_in_use |= error == EADDRINUSE;
        log_write(LEVEL_WARNING, "cannot listen on %s: %s", address_text(&address, text), strerror(error));
        if (fd >= 0)
            close(fd);
    }
    return is_in_use;
}

/* Empty if the socket is abstract. */
static const char *path_of(const struct endpoint *endpoint)
{
    return ((const struct sockaddr_un *)&endpoint->address)->sun_path;
}

bool listeners_unix_socket_is_free(const struct config_settings *settings)
{
    struct endpoint endpoint;
    if (settings->unix_socket_dir == NULL ||
        !endpoint_unix(&endpoint, settings->unix_socket_dir, settings->listen_port))
        return true;
    const char *path = path_of(&endpoint);
    int fd = socket_connect(&endpoint, settings);
    if (fd >= 0 || errno == EAGAIN) {
        if (fd >= 0)
            close(fd);
        log_write(LEVEL_FATAL, "unix socket is in use, cannot continue");
        return false;
    }
    char *lock_file = xasprintf("%s.lock", path);
    bool locked = path[0] != '\0' && access(lock_file, F_OK) == 0;
    free(lock_file);
    if (locked)
        log_write(LEVEL_FATAL, "unix port %d is in use", settings->listen_port);
    return !locked;
}

static bool set_permissions(const char *path, const struct config_settings *settings)
{
    if (settings->unix_socket_group != NULL) {
        const struct group *group = getgrnam(settings->unix_socket_group);
        if (group == NULL || chown(path, (uid_t)-1, group->gr_gid) != 0) {
            log_write(LEVEL_FATAL, "cannot give %s to group \"%s\": %s", path, settings->unix_socket_group,
                      group ? strerror(errno) : "no such group");
            return false;
        }
    }
    if (chmod(path, (mode_t)settings->unix_socket_mode) != 0) {
        log_write(LEVEL_FATAL, "cannot set the mode of %s: %s", path, strerror(errno));
        return false;
    }
    return true;
}

static bool bind_unix(const struct config_settings *settings)
{
    const char *directory = settings->unix_socket_dir;
    struct endpoint endpoint;
    if (!endpoint_unix(&endpoint, directory, settings->listen_port)) {
        log_write(LEVEL_FATAL, "unix_socket_dir is too long: %s", directory);
        return false;
    }
    const char *path = path_of(&endpoint);
    bool is_reachable = path[0] == '\0' || access(path, F_OK) == 0;
    int fd = is_reachable ? inherited_take(&inherited, &(struct address){.family = AF_UNIX}) : -1;
    if (fd < 0 && path[0] != '\0')
        unlink(path);

    /* Nobody can connect before listen(), so the permissions are in place in time. */
    fd = fd >= 0 ? fd : socket_bind(&endpoint, settings);
    if (fd >= 0 && path[0] != '\0') {
        socket_file = xstrdup(path);
        if (!set_permissions(path, settings))
            return false;
    }
    if (fd < 0 || !start_listening(fd, &endpoint, settings)) {
        log_write(LEVEL_FATAL, "cannot listen on unix:%s/.s.PGSQL.%d: %s", directory, settings->listen_port,
                  strerror(errno));
        return false;
    }
    log_write(LEVEL_LOG, "listening on unix:%s/.s.PGSQL.%d", directory, settings->listen_port);
    return true;
}

bool listeners_bind(const struct config_settings *settings)
{
    if (were_activated)
        return adopt_inherited(settings);
    bool is_in_use = false;
    for (size_t i = 0; i < settings->listen_addr.count; i++)
        is_in_use |= bind_tcp(settings->listen_addr.names[i], settings);
    /* Going on would leave clients with neither the old address nor the new. */
    if (is_in_use && inherited_has_tcp(&inherited)) {
        log_write(LEVEL_FATAL,
                  "listen_addr overlaps an address of the running process: this change needs a restart");
        return false;
    }
    if (settings->listen_addr.count > 0 && !listeners_exist()) {
        log_write(LEVEL_FATAL, "failed to listen on any address in listen_addr list: %s",
                  settings->listen_addr.text);
        return false;
    }
    if (settings->unix_socket_dir != NULL && !bind_unix(settings))
        return false;
    if (!listeners_exist())
        log_write(LEVEL_FATAL, "nowhere to listen on");
    return listeners_exist();
}

void listeners_remove_socket_file(void)
{
    if (socket_file != NULL)
        unlink(socket_file);
}
