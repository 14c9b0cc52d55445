/* A user's secret, as auth_file and pg_authid hold it. Everywhere, NULL stands for an unknown user, and
 * neither it nor an empty secret ever matches. Callable from any thread. */
#pragma once

#include "auth/scram_keys.h"

enum secret_kind {
    SECRET_NONE,  /* NULL, empty, or SCRAM with an unusable salt or iteration count */
    SECRET_PLAIN, /* anything that is not exactly one of the other forms */
    SECRET_MD5,   /* "md5" and 32 lower-case hexadecimal digits */
    SECRET_SCRAM, /* SCRAM-SHA-256$ITERATIONS:SALT$STOREDKEY:SERVERKEY */
};

enum {
    MD5_SALT_SIZE = 4,
    MD5_RESPONSE_SIZE = 36, /* with the terminator */
};

enum secret_kind secret_kind(const char *secret);

/* Checks a cleartext password against a secret of any kind. Slow for SECRET_SCRAM, where a match also
 * fills `keys` (unless NULL), client key included, for logins to a server. */
bool secret_matches_password(const char *secret, const char *user, const char *password,
                             struct scram_keys *keys);

/* The answer to a server's MD5 challenge. False unless the secret is plain or MD5. */
bool secret_md5_response(const char *secret, const char *user, const uint8_t salt[MD5_SALT_SIZE],
                         char response[MD5_RESPONSE_SIZE]);
/* Checks a client's answer to our MD5 challenge. */
bool secret_matches_md5_response(const char *secret, const char *user, const uint8_t salt[MD5_SALT_SIZE],
                                 const char *response);

/* The keys that a client's SCRAM login is checked against. A SCRAM secret gives its own. The other kinds
 * get `iterations` and a salt that depends only on the name and this process, so that the challenge does
 * not show whether the user exists: a plain secret gives its real keys (slow), and the rest give keys
 * that nothing matches. */
void secret_scram_keys(const char *secret, const char *user, uint32_t iterations, struct scram_keys *keys);
