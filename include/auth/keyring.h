/* SCRAM keys that were slow to derive, or that a client's login revealed, kept for later logins on both
 * sides. Safe from any thread. */
#pragma once

#include "auth/scram_keys.h"

/* Past its limit, each kind loses its least recently used entry, of about 350 bytes. Anyone can cause a
 * derivation by trying to log in, so those never displace the keys of a SCRAM secret, which only its
 * client's next login could bring back. */
enum {
    KEYRING_MAX_DERIVED = 20000,
    KEYRING_MAX_REVEALED = 200000,
};

/* A NULL secret is the same as an empty one. */
bool keyring_find(const char *secret, const struct scram_salt *salt, struct scram_keys *keys);
/* Returns whether the keys are new. */
bool keyring_add(const char *secret, const struct scram_keys *keys);
/* Wipes all but the keys of SCRAM secrets: passwords may have been withdrawn, and can be derived again. */
void keyring_forget_derived(void);
