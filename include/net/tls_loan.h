/* The server_tls_ settings, for connections that libpq makes. Its own options fall short: it has none for
 * ciphers, and it reads the key file anew each time, which may be root's alone. */
#pragma once

#include <stdbool.h>

#include "config/config.h"

struct tls_loan {
    struct ssl_ctx_st *context; /* NULL under sslmode disable */
    enum sslmode mode;
};

/* Of the installed setup, so for a worker or the control thread. Any thread may use and return it. */
struct tls_loan tls_loan_take(void);
struct tls_loan tls_loan_copy(const struct tls_loan *loan);
void tls_loan_return(struct tls_loan *loan);

/* Until tls_lend_end, a handshake that begins on this thread follows the loan, and checks the server's
 * certificate as the loan's mode says. */
void tls_lend_begin(const struct tls_loan *loan, const char *host);
/* Returns whether one has begun. */
bool tls_lend_end(void);
/* Whether that has happened to a connection. */
bool tls_loan_governs(const struct tls_loan *loan, const void *ssl);
