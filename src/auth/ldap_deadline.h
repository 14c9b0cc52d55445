/* OpenLDAP's own timeouts cover neither a TLS handshake, where it spins for ever, nor a reply that stops
 * halfway. This layer, just above the socket, fails any read that comes too long after the last write. */
#pragma once

#include <ldap.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    DIRECTORY_TIMEOUT_SECONDS = 3,
};

struct deadline {
    uint64_t at;
    bool missed;
};

/* Before the connection is used. `deadline` must outlive it. */
bool deadline_install(struct deadline *deadline, LDAP *connection);
