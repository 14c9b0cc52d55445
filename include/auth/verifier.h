/* Checks passwords with PAM or LDAP. Either can hang, so each has a bounded number of threads of its own. */
#pragma once

#include <stdatomic.h>

#include "config/ldap_options.h"
#include "util/list.h"

/* For PAM, and for each directory. */
enum {
    VERIFIER_MAX_THREADS = 16,
    VERIFIER_MAX_QUEUED = 4096,
};

/* The caller owns it and what it points to, and leaves all but `abandoned` alone until `done` is called. */
struct verification {
    const struct ldap_options *ldap; /* NULL for PAM */
    const char *user;
    const char *password;
    const char *remote_host; /* NULL for a Unix socket */
    /* Called once, on a thread of the verifier's. */
    void (*done)(struct verification *verification);
    atomic_bool abandoned; /* nobody waits any longer, so it may fail unchecked */

    bool passed;
    char cause[640]; /* of a failure, for the operator's log */

    struct list link; /* private */
};

/* From any thread. Returns false, and will not call back, if too many are waiting already. */
bool verifier_submit(struct verification *verification);
/* Whether a thread may be inside PAM or OpenLDAP. */
bool verifier_is_busy(void);
