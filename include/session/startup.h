/* A client's startup packet. */
#pragma once

#include "session/settings.h"
#include "wire/error.h"

enum replication {
    REPLICATION_NONE,
    REPLICATION_PHYSICAL,
    REPLICATION_LOGICAL,
};

struct startup {
    const char *user;     /* these point into the packet; NULL if absent or empty */
    const char *database; /* defaults to the user */
    enum replication replication;
    const struct settings *settings;
    struct buffer extensions; /* terminated names of protocol extensions, none of which we know */
    uint32_t extension_count;
    char message[256]; /* for the error */
};

typedef bool startup_filter(const char *name, bool in_options);

/* `body` follows the version. Parameters for which `ignored` holds are dropped. Whatever the result,
 * finish with startup_free. */
bool startup_parse(struct startup *startup, struct bytes body, startup_filter *ignored, struct error *error);
void startup_free(struct startup *startup);
