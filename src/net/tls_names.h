/* What a certificate says about its holder. */
#pragma once

#include <openssl/x509.h>

#include "net/tls.h"

/* By its spelling alone, as libpq decides whether to send SNI. */
bool host_is_address(const char *host);
/* The check of sslmode=verify-full, by libpq's rules. */
bool certificate_is_for_host(X509 *certificate, const char *host);
bool certificate_has_name(X509 *certificate, bool (*accepts)(void *context, const char *name), void *context);
struct bytes certificate_binding(X509 *certificate, char space[TLS_MAX_BINDING_SIZE]);
