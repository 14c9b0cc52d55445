/* Cancel requests on their way to other processes. All of this is the control thread's. */
#include <stdlib.h>

#include "cancel.h"
#include "cancel_key.h"
#include "net/lookup.h"

enum {
    MAX_WAITING = 10000 /* for one peer */
};

struct peer {
    UT_hash_handle hh;
    int id;
    struct peer_load load;
    struct list queue;
};

struct forwarding {
    struct task task; /* its link also holds it in the queue */
    struct client_ref requester;
    struct peer *peer;
    uint64_t since;
    bool connected;
    size_t key_size;
    char key[];
};

static struct peer *peers;

static struct peer *find_peer(int id)
{
    struct peer *peer;
    HASH_FIND_INT(peers, &id, peer);
    return peer;
}

struct peer_load proxy_peer_load(int peer_id)
{
    const struct peer *peer = find_peer(peer_id);
    return peer ? peer->load : (struct peer_load){0};
}

bool proxy_cancel_is_queued(uint64_t requester_id)
{
    for (const struct peer *peer = peers; peer != NULL; peer = peer->hh.next) {
        list_each(link, &peer->queue) {
            if (CONTAINER_OF(link, struct forwarding, task.link)->requester.id == requester_id)
                return true;
        }
    }
    return false;
}

static struct bytes key_of(const struct forwarding *forwarding)
{
    return (struct bytes){forwarding->key, forwarding->key_size};
}

static void drop(struct forwarding *forwarding, const char *reason)
{
    cancel_answer(forwarding->requester, reason);
    free(forwarding);
}

static void on_connected(void *context)
{
    struct forwarding *forwarding = context;
    forwarding->peer->load.connecting -= !forwarding->connected;
    forwarding->connected = true;
}

static void land(struct forwarding *forwarding, enum delivery_result result)
{
    on_connected(forwarding);
    forwarding->peer->load.in_flight--;
    drop(forwarding, cancel_outcome(result));
}

static void serve_queue(struct peer *peer);

static void on_done(void *context, enum delivery_result result)
{
    struct peer *peer = ((struct forwarding *)context)->peer;
    land(context, result);
    serve_queue(peer);
}

static bool send_to(const struct endpoint *endpoint, struct forwarding *forwarding)
{
    static const struct courier_events events = {on_connected, on_done};
    return courier_send(endpoint, NULL, key_of(forwarding), &events, forwarding);
}

static void on_looked_up(void *context, const struct endpoint *endpoint, const char *error)
{
    struct forwarding *forwarding = context;
    if (endpoint == NULL)
        log_write(LEVEL_WARNING, "DNS lookup failed: peer-%d: %s", forwarding->peer->id, error);
    if (endpoint == NULL || !send_to(endpoint, forwarding))
        on_done(forwarding, BROKEN_OFF);
}

static void launch(struct forwarding *forwarding, const struct config_peer *entry)
{
    struct endpoint endpoint;
    enum host_form form = endpoint_of_host(&endpoint, entry->host, entry->port);
    forwarding->peer->load.in_flight++;
    forwarding->peer->load.connecting++;
    if (form == HOST_NEEDS_LOOKUP)
        lookup_start(entry->host, entry->port, on_looked_up, forwarding);
    else if (form != HOST_USABLE || !send_to(&endpoint, forwarding))
        land(forwarding, BROKEN_OFF);
}

static void serve_queue(struct peer *peer)
{
    const struct config_peer *entry = config_peer(registry.config, peer->id);
    list_each_safe(link, &peer->queue) {
        struct forwarding *forwarding = CONTAINER_OF(link, struct forwarding, task.link);
        bool is_late = clock_expired(worker_now(), forwarding->since, configured()->cancel_wait_timeout);
        if (entry != NULL && !is_late && entry->pool_size > 0 && peer->load.in_flight >= entry->pool_size)
            break;
        list_remove(link);
        peer->load.waiting--;
        if (entry == NULL || is_late)
            drop(forwarding, cancel_outcome(is_late ? TIMED_OUT : BROKEN_OFF));
        else
            launch(forwarding, entry);
    }
}

static struct peer *peer_with_id(int id)
{
    struct peer *peer = find_peer(id);
    if (peer == NULL) {
        peer = xcalloc(1, sizeof *peer);
        peer->id = id;
        list_init(&peer->queue);
        HASH_ADD_INT(peers, id, peer);
    }
    return peer;
}

static void on_request(struct task *task)
{
    struct forwarding *forwarding = CONTAINER_OF(task, struct forwarding, task);
    int id = cancel_key_peer(key_of(forwarding));
    if (config_peer(registry.config, id) == NULL) {
        drop(forwarding, "could not find peer to forward request to");
    } else if (!cancel_key_take_hop(forwarding->key)) {
        drop(forwarding, "failed to forward cancel request because its TTL was exhausted");
    } else if (proxy_peer_load(id).waiting >= MAX_WAITING) {
        drop(forwarding, cancel_outcome(BROKEN_OFF));
    } else {
        struct peer *peer = forwarding->peer = peer_with_id(id);
        list_append(&peer->queue, &task->link);
        peer->load.waiting++;
        serve_queue(peer);
    }
}

void peers_forward(struct client_ref requester, struct bytes key)
{
    struct forwarding *forwarding = xmalloc(sizeof *forwarding + key.size);
    *forwarding = (struct forwarding){.requester = requester, .since = worker_now(), .key_size = key.size};
    memcpy(forwarding->key, key.data, key.size);
    task_init(&forwarding->task, on_request);
    worker_post(worker_count, &forwarding->task);
}
