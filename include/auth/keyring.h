/* SCRAM keys that were slow to derive, or that a client's login revealed, kept for later logins on both
 * sides. Safe from any thread. */
#pragma once

#include "auth/scram_keys.h"

bool keyring_find(const char *secret, const struct scram_salt *salt, struct scram_keys *keys);
/* Returns whether the keys are new. */
bool keyring_add(const char *secret, const struct scram_keys *keys);
/* Wipes what came from plain-text passwords, which may have been withdrawn and can be derived again. */
void keyring_forget_derived(void);
