/* Shared between the files behind route.h. */
#pragma once

#include "config/rules.h"
#include "route.h"

enum {
    NO_HOST = UINT8_MAX /* as an index: the primary, or any replica */
};

/* suitability.c: whether the examined request is for a replica, under its rule or NULL. */
bool route_goes_to_replicas(const struct client *client, const struct config_rule *rule, struct bytes text);
/* consistency.c: sets what a replica has to have replayed for the route's consistency. */
void route_set_needed_freshness(struct client *client);
/* waiting_room.c: route_reconsider follows, at the route's deadline or after route_wake_all. */
void route_wait_in_room(struct client *client);
void route_reconsider(struct client *client);
