#include "net/tls_loan.h"

#include <pthread.h>

#include "tls_names.h"
#include "tls_setup.h"

static _Thread_local struct {
    const struct tls_loan *loan;
    const char *host;
    bool is_used;
} lent;

struct tls_loan tls_loan_take(void)
{
    return tls_loan_copy(&(struct tls_loan){tls_installed.for_servers, tls_installed.server_mode});
}

struct tls_loan tls_loan_copy(const struct tls_loan *loan)
{
    if (loan->context != NULL)
        SSL_CTX_up_ref(loan->context);
    return *loan;
}

void tls_loan_return(struct tls_loan *loan)
{
    SSL_CTX_free(loan->context);
    loan->context = NULL;
}

static int check_host(int is_trusted, X509_STORE_CTX *store)
{
    if (!is_trusted || X509_STORE_CTX_get_error_depth(store) > 0)
        return is_trusted;
    if (lent.host != NULL && certificate_is_for_host(X509_STORE_CTX_get_current_cert(store), lent.host))
        return 1;
    X509_STORE_CTX_set_error(store, X509_V_ERR_HOSTNAME_MISMATCH);
    return 0;
}

static void on_progress(const SSL *observed, int where, int result)
{
    (void)result;
    if (!(where & SSL_CB_HANDSHAKE_START) || lent.loan == NULL || lent.loan->context == NULL)
        return;
    lent.is_used = true;
    SSL *ssl = (SSL *)observed;
    SSL_CTX *context = lent.loan->context;
    SSL_set_SSL_CTX(ssl, context);
    SSL_set_options(ssl, SSL_CTX_get_options(context));
    SSL_set_min_proto_version(ssl, SSL_CTX_get_min_proto_version(context));
    SSL_set_verify(ssl, SSL_CTX_get_verify_mode(context),
                   lent.loan->mode == SSLMODE_VERIFY_FULL ? check_host : NULL);
}

/* libpq makes a context and begins the handshake within one call, so this is the only way in between. */
static void on_new_context(void *context, void *value, CRYPTO_EX_DATA *data, int index, long number,
                           void *pointer)
{
    (void)value, (void)data, (void)index, (void)number, (void)pointer;
    if (lent.loan != NULL)
        SSL_CTX_set_info_callback(context, on_progress);
}

static void watch_new_contexts(void)
{
    SSL_CTX_get_ex_new_index(0, NULL, on_new_context, NULL, NULL);
}

void tls_lend_begin(const struct tls_loan *loan, const char *host)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_new_contexts);
    lent.loan = loan;
    lent.host = host;
    lent.is_used = false;
}

bool tls_lend_end(void)
{
    lent.loan = NULL;
    lent.host = NULL;
    return lent.is_used;
}

bool tls_loan_governs(const struct tls_loan *loan, const void *ssl)
{
    return SSL_get_SSL_CTX(ssl) == loan->context;
}
