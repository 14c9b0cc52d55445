#include "net/listener.h"

#include <errno.h>
#include <grp.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "net/socket.h"
#include "net/worker.h"

enum {
    ACCEPTS_PER_TURN = 64,
    TURNS_TO_DOUBLE = 8,
    ACCEPT_RETRY_MS = 100,
};

struct listener {
    struct list link;
    uv_poll_t poll;
    int fd;
    struct address address;
    bool wildcard;
    bool adopted;
    bool failing;
    unsigned streak; /* turns in which it did not run dry */
    struct alarm retry;
};

struct accepted {
    struct task task;
    int fd;
    struct address remote;
    struct address local;
};

static struct list listeners = {&listeners, &listeners};
static char *socket_file;
static listener_callback *serve;
static bool is_accepting = true; /* halted */
static bool were_activated;

static struct inherited {
    int fd; /* -1 once it is used */
    struct address address;
} * inherited;
static size_t inherited_count;

static void tune(int fd, int family, const struct config_settings *settings)
{
    socket_tune(fd, family, settings);
    /* A deferred connection is reset when its listener closes, as one on a shared port does under load. */
    bool defer = settings->tcp_defer_accept && (settings->has.tcp_defer_accept || !settings->so_reuseport);
    int seconds = defer ? 45 : 0;
    if (family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

void listeners_retune(const struct config_settings *settings)
{
    list_each(link, &listeners) {
        const struct listener *listener = CONTAINER_OF(link, struct listener, link);
        tune(listener->fd, listener->address.family, settings);
    }
}

static struct listener *add_listener(int fd, const struct config_settings *settings)
{
    static const uint8_t any[16];
    struct listener *listener = xmalloc(sizeof *listener);
    *listener = (struct listener){.fd = fd, .address = address_local(fd, settings->listen_port)};
    listener->wildcard =
        listener->address.family != AF_UNIX && memcmp(listener->address.ip, any, sizeof any) == 0;
    list_append(&listeners, &listener->link);
    return listener;
}

static bool start_listening(int fd, const struct endpoint *endpoint, const struct config_settings *settings)
{
    tune(fd, endpoint->address.ss_family, settings);
    if (listen(fd, settings->listen_backlog) != 0)
        return false;
    add_listener(fd, settings);
    return true;
}

void listeners_inherit(int fd, bool was_activated)
{
    inherited = xrealloc(inherited, (inherited_count + 1) * sizeof *inherited);
    inherited[inherited_count++] = (struct inherited){fd, address_local(fd, 0)};
    were_activated = was_activated;
}

/* -1 if there is none. A process has one Unix socket, and its successor has the same. */
static int take_inherited(const struct address *wanted)
{
    for (struct inherited *each = inherited; each != NULL && each < inherited + inherited_count; each++) {
        int fd = each->fd;
        if (fd >= 0 && each->address.family == wanted->family &&
            (wanted->family == AF_UNIX || (each->address.port == wanted->port &&
                                           memcmp(each->address.ip, wanted->ip, sizeof wanted->ip) == 0))) {
            each->fd = -1;
            return fd;
        }
    }
    return -1;
}

static bool has_unused_inherited_tcp(void)
{
    for (size_t i = 0; i < inherited_count; i++) {
        if (inherited[i].fd >= 0 && inherited[i].address.family != AF_UNIX)
            return true;
    }
    return false;
}

void listeners_drop_inherited(void)
{
    for (size_t i = 0; i < inherited_count; i++) {
        if (inherited[i].fd >= 0)
            close(inherited[i].fd);
    }
    free(inherited);
    inherited = NULL;
    inherited_count = 0;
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
    tune(fd, family, settings);
    add_listener(fd, settings)->adopted = were_activated = true;
    return true;
}

static bool adopt_inherited(const struct config_settings *settings)
{
    for (size_t i = 0; i < inherited_count; i++) {
        if (!listeners_adopt(inherited[i].fd, settings))
            return false;
        inherited[i].fd = -1;
    }
    return true;
}

/* Returns whether an address was in use. */
static bool bind_tcp(const char *host, const struct config_settings *settings)
{
    struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    int status = getaddrinfo(strcmp(host, "*") == 0 ? NULL : host, "0", &hints, &found);
    if (status != 0) {
        log_write(LEVEL_WARNING, "cannot listen on %s: %s", host, gai_strerror(status));
        return false;
    }
    bool is_in_use = false;
    for (const struct addrinfo *each = found; each != NULL; each = each->ai_next) {
        struct endpoint endpoint;
        endpoint_from(&endpoint, each->ai_addr, settings->listen_port);
        struct address address = address_of(&endpoint, 0);
        char text[ADDRESS_TEXT_SIZE];
        int fd = take_inherited(&address);
        fd = fd >= 0 ? fd : socket_bind(&endpoint, settings);
        if (fd >= 0 && start_listening(fd, &endpoint, settings)) {
            log_write(LEVEL_LOG, "listening on %s", address_text(&address, text));
            continue;
        }
        is_in_use |= errno == EADDRINUSE;
        log_write(LEVEL_WARNING, "cannot listen on %s: %s", address_text(&address, text), strerror(errno));
        if (fd >= 0)
            close(fd);
    }
    freeaddrinfo(found);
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
    int fd = is_reachable ? take_inherited(&(struct address){.family = AF_UNIX}) : -1;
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
    if (is_in_use && has_unused_inherited_tcp()) {
        log_write(LEVEL_FATAL,
                  "listen_addr overlaps an address of the running process: this change needs a restart");
        return false;
    }
    if (settings->listen_addr.count > 0 && list_empty(&listeners)) {
        log_write(LEVEL_FATAL, "failed to listen on any address in listen_addr list: %s",
                  settings->listen_addr.text);
        return false;
    }
    if (settings->unix_socket_dir != NULL && !bind_unix(settings))
        return false;
    if (list_empty(&listeners))
        log_write(LEVEL_FATAL, "nowhere to listen on");
    return !list_empty(&listeners);
}

void listeners_each(void (*visit)(void *context, int fd, const struct address *address), void *context)
{
    list_each(link, &listeners) {
        const struct listener *listener = CONTAINER_OF(link, struct listener, link);
        visit(context, listener->fd, &listener->address);
    }
}

void listeners_remove_socket_file(void)
{
    if (socket_file != NULL)
        unlink(socket_file);
}

static void on_dealt(struct task *task)
{
    struct accepted *accepted = CONTAINER_OF(task, struct accepted, task);
    serve(accepted->fd, &accepted->remote, &accepted->local);
    free(accepted);
}

/* An adopted IPv6 socket may take IPv4 clients too, and HBA rules must see them as that. */
static struct address unmapped(struct address address)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};
    if (address.family != AF_INET6 || memcmp(address.ip, prefix, sizeof prefix) != 0)
        return address;
    struct address v4 = {.family = AF_INET, .port = address.port};
    memcpy(v4.ip, address.ip + sizeof prefix, sizeof address.ip - sizeof prefix);
    return v4;
}

static void deal(const struct listener *listener, int fd, const struct endpoint *peer)
{
    static unsigned turn;
    struct address remote = unmapped(address_of(peer, listener->address.port));
    struct address local = unmapped(listener->wildcard ? address_local(fd, 0) : listener->address);
    address_identify_peer(&remote, fd);
    turn = (turn + 1) % worker_count;
    if (turn == worker_index) {
        serve(fd, &remote, &local);
        return;
    }
    struct accepted *accepted = xmalloc(sizeof *accepted);
    *accepted = (struct accepted){.fd = fd, .remote = remote, .local = local};
    task_init(&accepted->task, on_dealt);
    worker_post(turn, &accepted->task);
}

/* Returns whether more may be waiting. */
static bool accept_some(struct listener *listener, int most)
{
    for (int i = 0; i < most; i++) {
        struct endpoint peer = {.size = sizeof peer.address};
        int fd =
            accept4(listener->fd, (struct sockaddr *)&peer.address, &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            listener->failing = false;
            deal(listener, fd, &peer);
        } else if (errno == EAGAIN) {
            return false;
        } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            /* The connection stays queued, so polling on would spin. */
            if (!listener->failing)
                log_write(LEVEL_ERROR, "cannot accept connections for now: %s", strerror(errno));
            listener->failing = true;
            uv_poll_stop(&listener->poll);
            alarm_set(&listener->retry, worker_now() + MILLISECONDS(ACCEPT_RETRY_MS));
            return false;
        }
    }
    return true;
}

static void on_readable(uv_poll_t *poll, int status, int ready)
{
    (void)status;
    (void)ready;
    /* An accept that finds nothing costs as much as one that succeeds, so bursts have to be earned. */
    struct listener *listener = CONTAINER_OF(poll, struct listener, poll);
    int most = 1 << (listener->streak / TURNS_TO_DOUBLE);
    if (!accept_some(listener, most))
        listener->streak = 0;
    else if (most < ACCEPTS_PER_TURN)
        listener->streak++;
}

static void watch(struct alarm *retry)
{
    uv_poll_start(&CONTAINER_OF(retry, struct listener, retry)->poll, is_accepting ? UV_READABLE : 0,
                  on_readable);
}

static void watch_all(void)
{
    if (worker_index != 0)
        return;
    list_each(link, &listeners)
        watch(&CONTAINER_OF(link, struct listener, link)->retry);
}

void listeners_set_accepting(bool accepting)
{
    workers_halt(NULL);
    is_accepting = accepting;
    workers_halt(watch_all);
    workers_resume();
    workers_resume();
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct listener, poll));
}

static void close_listener(struct listener *listener)
{
    /* Closing resets the connections that the kernel has already completed. Those of an adopted socket
     * stay queued for the next process. */
    if (!listener->adopted && is_accepting)
        accept_some(listener, SOMAXCONN);
    alarm_clear(&listener->retry);
    list_remove(&listener->link);
    uv_close((uv_handle_t *)&listener->poll, on_closed);
    close(listener->fd);
}

static void on_start(struct task *task)
{
    (void)task;
    list_each(link, &listeners) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        uv_poll_init(worker_loop(), &listener->poll, listener->fd);
        alarm_init(&listener->retry, watch);
        watch(&listener->retry);
    }
}

void listeners_start(listener_callback *on_connection)
{
    static struct task start;
    serve = on_connection;
    task_init(&start, on_start);
    worker_post(0, &start);
}

void listeners_close_tcp(void)
{
    list_each_safe(link, &listeners) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        if (listener->address.family != AF_UNIX)
            close_listener(listener);
    }
}
