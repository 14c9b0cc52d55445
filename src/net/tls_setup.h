#pragma once

#include <openssl/ssl.h>

#include "net/tls.h"

/* A context is NULL under sslmode disable. */
struct tls_setup {
    SSL_CTX *for_clients;
    SSL_CTX *for_servers;
    enum sslmode server_mode;
};

/* Changes only while the workers are halted. */
extern struct tls_setup tls_installed;
