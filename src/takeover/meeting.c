#include "meeting.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dialogue.h"
#include "net/http_sockets.h"
#include "net/listener.h"
#include "net/socket.h"
#include "wire/writer.h"

#define ACCEPT_PAUSE MILLISECONDS(100)

static struct {
    int fd;
    uv_poll_t poll;
    struct alarm pause;
    const struct meeting_events *events;
} meeting = {.fd = -1};

/* A directory counts by its inode, as it can have several names, and one name can be several directories in
 * as many mount namespaces. listen_addr counts only where nothing else tells two processes apart, so that a
 * takeover can change it. */
static uint64_t hash_of_place(const struct config_settings *settings)
{
    struct stat directory;
    if (settings->unix_socket_dir != NULL && stat(settings->unix_socket_dir, &directory) == 0) {
        uint64_t identity[] = {directory.st_dev, directory.st_ino};
        return hash_with_seed(0, identity, sizeof identity);
    }
    const char *place = settings->unix_socket_dir ? settings->unix_socket_dir : settings->listen_addr.text;
    return place ? hash_with_seed(0, place, strlen(place)) : 0;
}

struct endpoint meeting_point(const struct config_settings *settings)
{
    char *name = xasprintf("@pgcarpool-takeover/%016" PRIx64, hash_of_place(settings));
    struct endpoint endpoint;
    endpoint_unix(&endpoint, name, settings->listen_port);
    free(name);
    return endpoint;
}

struct address peer_of(int fd)
{
    struct address peer = {.family = AF_UNIX};
    address_identify_peer(&peer, fd);
    return peer;
}

struct welcome {
    struct list letters;
    bool is_whole;
};

static struct letter *add_to_welcome(struct welcome *welcome, char type, uint64_t token, int fd)
{
    struct letter *letter = letter_new(type, token);
    welcome->is_whole &= fd < 0 || letter_enclose(letter, fd);
    list_append(&welcome->letters, &letter->task.link);
    return letter;
}

static void add_listener(void *welcome, int fd, const struct address *address)
{
    (void)address;
    add_to_welcome(welcome, LETTER_LISTENER, listeners_were_activated(), fd);
}

/* Sends all of it, or nothing if the process is out of descriptors. */
static bool send_welcome(struct conduit *conduit)
{
    struct welcome welcome = {.is_whole = true};
    list_init(&welcome.letters);
    struct letter *first = add_to_welcome(&welcome, LETTER_WELCOME, TRANSFER_VERSION, meeting.fd);
    put_u32(&first->body, (uint32_t)getpid());
    transfer_put_constants(&first->body);
    for (size_t i = 0; i < http_sockets.count; i++)
        add_to_welcome(&welcome, LETTER_HTTP, 0, http_sockets.fds[i]);
    workers_halt(NULL);
    listeners_each(add_listener, &welcome);
    workers_resume();
    add_to_welcome(&welcome, LETTER_LISTENER, 0, -1);
    for (struct letter *each; (each = list_first(&welcome.letters, struct letter, task.link)) != NULL;) {
        list_remove(&each->task.link);
        if (welcome.is_whole)
            conduit_send(conduit, each);
        else
            letter_free(each);
    }
    return welcome.is_whole;
}

static void refuse(struct conduit *conduit, const struct address *peer, const char *reason)
{
    log_write(LEVEL_WARNING, "takeover: refused pid %d of uid %u: %s", peer->pid, (unsigned)peer->uid,
              reason);
    struct letter *refusal = letter_new(LETTER_REFUSAL, 0);
    buffer_printf(&refusal->body, "%s", reason);
    conduit_send(conduit, refusal);
    conduit_close(conduit);
}

static void on_knock(uv_poll_t *poll, int status, int ready)
{
    (void)status, (void)ready;
    int fd = accept4(meeting.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        /* Out of descriptors, the caller stays queued, and polling on would spin. */
        uv_poll_stop(poll);
        alarm_set(&meeting.pause, worker_now() + ACCEPT_PAUSE);
        return;
    }
    struct address peer = peer_of(fd);
    struct conduit *conduit = conduit_open(fd);
    bool is_entitled = peer.uid == geteuid() || peer.uid == 0;
    const char *reason =
        is_entitled ? meeting.events->obstacle() : "only its own system user or root may take over";
    if (reason == NULL && send_welcome(conduit))
        meeting.events->welcomed(conduit, peer.pid);
    else
        refuse(conduit, &peer, reason ? reason : "it is out of file descriptors");
}

static void await_callers(struct alarm *alarm)
{
    (void)alarm;
    uv_poll_start(&meeting.poll, UV_READABLE, on_knock);
}

/* Listening again makes this the process whose credentials the next one sees. */
static bool claim_socket(void)
{
    return listen(meeting.fd, SOMAXCONN) == 0;
}

void meeting_point_inherit(int fd)
{
    meeting.fd = fd;
}

void meeting_point_open(const struct meeting_events *events)
{
    struct endpoint endpoint = meeting_point(configured());
    if (meeting.fd < 0)
        meeting.fd = socket_bind(&endpoint, configured());
    if (meeting.fd < 0 || !claim_socket()) {
        log_write(LEVEL_WARNING,
                  "this process cannot be taken over: %s; is another running with the same listen_port and "
                  "unix_socket_dir?",
                  strerror(errno));
        if (meeting.fd >= 0)
            close(meeting.fd);
        meeting.fd = -1;
        return;
    }
    meeting.events = events;
    uv_poll_init(worker_loop(), &meeting.poll, meeting.fd);
    alarm_init(&meeting.pause, await_callers);
    await_callers(NULL);
}

void meeting_point_leave(void)
{
    if (meeting.fd < 0)
        return;
    uv_poll_stop(&meeting.poll);
    alarm_clear(&meeting.pause);
}

void meeting_point_return(void)
{
    claim_socket();
    await_callers(NULL);
}
