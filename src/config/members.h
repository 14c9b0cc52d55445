/* The hosts of an entry: those of `host`, and the members of a `cluster`. */
#pragma once

#include "config/config.h"

/* Each returns NULL, or what is wrong with the text. */
const char *hosts_problem(const char *text);
const char *members_problem(const char *text);
/* Reads `host[:port]`, cutting up the text, into which the name then points. Without a port, `port` stays. */
const char *member_take_address(char *text, char **name, int *port);

/* The text has no problem. */
struct cluster_members members_parse(const char *text, int default_port);
/* The one spelling of the list, which the caller frees. */
char *members_format(const struct cluster_members *members);
/* The first with that name and, unless it is 0, that port; or NULL. */
const struct cluster_member *members_find(const struct cluster_members *members, const char *name, int port);
void members_free(struct cluster_members *members);
