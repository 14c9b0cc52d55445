#include "mailing.h"

#include <stdlib.h>

#include "subscriptions.h"

/* To some of one worker's clients. */
struct delivery {
    struct task task;
    struct buffer listeners; /* of struct client_ref */
    struct buffer notification;
    struct error *error; /* with neither, it confirms */
};

static void on_delivery(struct task *task)
{
    struct delivery *delivery = CONTAINER_OF(task, struct delivery, task);
    for (size_t i = 0; i < BUFFER_COUNT(&delivery->listeners, struct client_ref); i++) {
        struct client *client = client_find(BUFFER_ITEMS(&delivery->listeners, struct client_ref)[i]);
        if (client == NULL || client->subscriptions == NULL)
            continue;
        if (delivery->error != NULL)
            client_fail(client, delivery->error);
        else if (buffer_size(&delivery->notification) > 0)
            subscriptions_notify(client, buffer_bytes(&delivery->notification));
        else
            subscriptions_confirmed(client);
    }
    buffer_free(&delivery->listeners);
    buffer_free(&delivery->notification);
    free(delivery->error);
    free(delivery);
}

void mailing_add(struct mailing *mailing, struct client_ref listener)
{
    struct delivery **delivery = &mailing->deliveries[listener.worker];
    if (*delivery == NULL)
        *delivery = xcalloc(1, sizeof **delivery);
    buffer_append(&(*delivery)->listeners, &listener, sizeof listener);
}

void mailing_send(const struct mailing *mailing, struct bytes notification, const struct error *error)
{
    for (unsigned worker = 0; worker < worker_count; worker++) {
        struct delivery *delivery = mailing->deliveries[worker];
        if (delivery == NULL)
            continue;
        buffer_append_bytes(&delivery->notification, notification);
        delivery->error = error ? error_copy(error) : NULL;
        task_init(&delivery->task, on_delivery);
        worker_post(worker, &delivery->task);
    }
}
