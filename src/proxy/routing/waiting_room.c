/* Where a worker's requests wait for a replica to catch up, for the monitor's verdict or for a fetch. */
#include "query/overload.h"
#include "route_internal.h"

static struct waiting_room {
    struct list routes;
    struct task wake;
    struct alarm alarm;
    atomic_bool is_occupied;
} rooms[MAX_WORKERS];

void route_wait_in_room(struct client *client)
{
    struct waiting_room *room = &rooms[worker_index];
    uint64_t until = client->exchange->route.deadline;
    if (client->server == NULL)
        client->state = CLIENT_ROUTING;
    list_remove(&client->exchange->route.link);
    list_append(&room->routes, &client->exchange->route.link);
    if (!alarm_is_set(&room->alarm) || until < room->alarm.at)
        alarm_set(&room->alarm, until);
    /* What it waits for may have come just before this could be seen. */
    if (!atomic_exchange(&room->is_occupied, true))
        worker_post(worker_index, &room->wake);
}

static void reconsider_all(void)
{
    struct waiting_room *room = &rooms[worker_index];
    struct list due;
    list_init(&due);
    list_splice(&due, &room->routes);
    alarm_clear(&room->alarm);
    for (struct exchange *exchange; (exchange = list_first(&due, struct exchange, route.link)) != NULL;) {
        list_remove(&exchange->route.link);
        route_reconsider(exchange->client);
    }
    room->is_occupied = !list_empty(&room->routes);
}

static void on_wake(struct task *task)
{
    (void)task;
    reconsider_all();
}

static void on_alarm(struct alarm *alarm)
{
    (void)alarm;
    reconsider_all();
}

__attribute__((constructor)) static void prepare_rooms(void)
{
    for (struct waiting_room *room = rooms; room < rooms + MAX_WORKERS; room++) {
        list_init(&room->routes);
        task_init(&room->wake, on_wake);
        alarm_init(&room->alarm, on_alarm);
    }
}

void route_sweep(uint64_t now)
{
    list_each_safe(link, &rooms[worker_index].routes) {
        struct client *client = CONTAINER_OF(link, struct exchange, route.link)->client;
        if (client->state == CLIENT_ROUTING && client->exchange->caching.awaited == NULL)
            overload_time_out(client, now);
    }
}

void route_wake_all(void)
{
    for (unsigned i = 0; i < worker_count; i++) {
        if (rooms[i].is_occupied)
            worker_post(i, &rooms[i].wake);
    }
}
