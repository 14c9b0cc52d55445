/* The checks behind verifier.h. Each blocks, and sets `cause` before it returns false. */
#pragma once

#include "auth/verifier.h"

#define ABANDONED_CAUSE "the client left before its turn"

bool verify_with_pam(struct verification *verification);
bool verify_with_ldap(struct verification *verification);

/* Sets `cause` and returns false. */
bool verification_fail(struct verification *verification, const char *format, ...) PRINTF_LIKE(2);
