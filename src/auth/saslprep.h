#pragma once

/* The password as PostgreSQL hashes it: normalised by SASLprep (RFC 4013), or unchanged if that rejects
 * it. Release the result with free_secret. */
char *saslprep(const char *password);
