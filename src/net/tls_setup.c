/* From the settings to OpenSSL's contexts. */
#include "tls_setup.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <strings.h>

#include "tls_channel.h"

#define PEM_ADVICE                                                                                          \
    "save it as PEM text in UTF-8, not as DER, PKCS #12 or UTF-16, with each -----BEGIN and -----END on a " \
    "line "                                                                                                 \
    "of its own, not indented"

enum {
    V1_0 = 1,
    V1_1 = 2,
    V1_2 = 4,
    V1_3 = 8,
    ALL_VERSIONS = V1_0 | V1_1 | V1_2 | V1_3,
};

/* The settings that both sides have, and what is made of them. */
struct side {
    const char *name; /* "client" or "server", as the settings begin */
    enum sslmode mode;
    const char *ca_file, *cert_file, *key_file, *protocols, *ciphers, *tls13_ciphers;
    SSL_CTX *context;
    char *problem;
};

#define SIDE(settings, which)                                                                \
    ((struct side){#which, (settings)->which##_tls_sslmode, (settings)->which##_tls_ca_file, \
                   (settings)->which##_tls_cert_file, (settings)->which##_tls_key_file,      \
                   (settings)->which##_tls_protocols, (settings)->which##_tls_ciphers,       \
                   (settings)->which##_tls13_ciphers})

static const unsigned char alpn_list[] = "\x0a"
                                         "postgresql";

struct tls_setup tls_installed;

static bool is_set(const char *value)
{
    return value != NULL && value[0] != '\0';
}

static bool is(const char *value, const char *word)
{
    return value != NULL && strcasecmp(value, word) == 0;
}

static bool refuse(struct side *side, const char *setting, const char *value, const char *what,
                   const char *why)
{
    side->problem = xasprintf("%s_%s \"%s\": %s: %s", side->name, setting, value ? value : "", what, why);
    return false;
}

static bool refuse_missing(struct side *side, const char *setting, const char *needed_by)
{
    side->problem = xasprintf("%s_%s must be set for %s", side->name, setting, needed_by);
    return false;
}

static unsigned versions_named(const char *word)
{
    static const struct {
        const char *name;
        unsigned versions;
    } names[] = {{"tlsv1.0", V1_0},       {"tlsv1.1", V1_1},       {"tlsv1.2", V1_2},
                 {"tlsv1.3", V1_3},       {"tlsv1", ALL_VERSIONS}, {"all", ALL_VERSIONS},
                 {"secure", V1_2 | V1_3}, {"default", V1_2 | V1_3}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (is(word, names[i].name))
            return names[i].versions;
    }
    return 0;
}

/* False for an unknown word. A list that begins with a removal starts from all versions. */
static bool parse_versions(const char *list, unsigned *versions)
{
    char *words = xstrdup(list), *rest = words;
    bool known = true;
    *versions = 0;
    for (char *word, *first = NULL; known && (word = strtok_r(rest, ",: \t", &rest)) != NULL;) {
        bool removes = word[0] == '!';
        unsigned named = versions_named(word + removes);
        if (first == NULL && *(first = word) == '!')
            *versions = ALL_VERSIONS;
        *versions = removes ? *versions & ~named : *versions | named;
        known = named != 0;
    }
    free(words);
    return known;
}

static bool set_protocols(struct side *side)
{
    static const uint64_t switches[] = {SSL_OP_NO_TLSv1, SSL_OP_NO_TLSv1_1, SSL_OP_NO_TLSv1_2,
                                        SSL_OP_NO_TLSv1_3};
    unsigned versions;
    if (!parse_versions(is_set(side->protocols) ? side->protocols : "secure", &versions))
        return refuse(side, "tls_protocols", side->protocols, "unknown protocol",
                      "use tlsv1.0 to tlsv1.3, all or secure");
    if (versions == 0)
        return refuse(side, "tls_protocols", side->protocols, "no protocol is left", "allow at least one");
    SSL_CTX_set_min_proto_version(side->context, TLS1_VERSION + __builtin_ctz(versions));
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (!(versions & 1U << i))
            SSL_CTX_set_options(side->context, switches[i]);
    }
    return true;
}

static bool is_cheapest(const SSL_CIPHER *cipher)
{
    int exchange = SSL_CIPHER_get_kx_nid(cipher);
    return SSL_CIPHER_get_cipher_nid(cipher) == NID_aes_128_gcm &&
           (exchange == NID_kx_any || exchange == NID_kx_ecdhe);
}

/* The ciphers that the system allows, with AES-128-GCM moved to the front. */
static const char *default_ciphers(const SSL_CTX *context, bool for_tls13, struct buffer *list)
{
    const STACK_OF(SSL_CIPHER) *ciphers = SSL_CTX_get_ciphers(context);
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); i++) {
            const SSL_CIPHER *cipher = sk_SSL_CIPHER_value(ciphers, i);
            if ((SSL_CIPHER_get_kx_nid(cipher) == NID_kx_any) == for_tls13 &&
                is_cheapest(cipher) == (pass == 0))
                buffer_printf(list, "%s%s", buffer_size(list) ? ":" : "", SSL_CIPHER_get_name(cipher));
        }
    }
    return buffer_string(list);
}

static bool set_ciphers(struct side *side)
{
    struct buffer older = {0}, newer = {0};
    const char *ciphers = side->ciphers, *suites = side->tls13_ciphers;
    if (!is_set(ciphers) || is(ciphers, "default") || is(ciphers, "secure") || is(ciphers, "normal") ||
        is(ciphers, "fast"))
        ciphers = default_ciphers(side->context, false, &older);
    else if (is(ciphers, "all"))
        ciphers = "ALL:!aNULL";
    if (!is_set(suites))
        suites = default_ciphers(side->context, true, &newer);

    if (!SSL_CTX_set_ciphersuites(side->context, suites))
        refuse(side, "tls13_ciphers", side->tls13_ciphers, "failed to set the TLSv1.3 cipher suites",
               tls_take_error());
    else if (is_set(ciphers) && !SSL_CTX_set_cipher_list(side->context, ciphers))
        refuse(side, "tls_ciphers", side->ciphers, "failed to set the ciphers", tls_take_error());
    buffer_free(&older);
    buffer_free(&newer);
    return side->problem == NULL;
}

static bool refuse_file(struct side *side, const char *setting, const char *path, const char *what)
{
    unsigned long error = ERR_peek_error();
    int library = ERR_GET_LIB(error);
    bool is_malformed =
        library == ERR_LIB_PEM || library == ERR_LIB_OSSL_DECODER ||
        (library == ERR_LIB_X509 && ERR_GET_REASON(error) == X509_R_NO_CERTIFICATE_OR_CRL_FOUND);
    const char *reason = tls_take_error();
    char *why =
        xasprintf("%s%s", library == ERR_LIB_OSSL_DECODER ? "the file holds no key in PEM format" : reason,
                  is_malformed ? "; " PEM_ADVICE : "");
    refuse(side, setting, path, what, why);
    free(why);
    return false;
}

static bool trust_authorities(struct side *side, int verify_mode)
{
    SSL_CTX_set_verify(side->context, verify_mode, NULL);
    bool loaded = is_set(side->ca_file) ? SSL_CTX_load_verify_file(side->context, side->ca_file)
                                        : SSL_CTX_set_default_verify_paths(side->context);
    return loaded || refuse_file(side, "tls_ca_file", side->ca_file, "failed to load the CA");
}

/* Without this, OpenSSL would ask on the terminal. */
static int give_no_passphrase(char *space, int size, int writing, void *asked)
{
    (void)space, (void)size, (void)writing;
    *(bool *)asked = true;
    return -1;
}

static bool load_identity(struct side *side)
{
    SSL_CTX *context = side->context;
    bool encrypted = false;
    SSL_CTX_set_default_passwd_cb(context, give_no_passphrase);
    SSL_CTX_set_default_passwd_cb_userdata(context, &encrypted);
    const char *failed = "failed to load the private key";
    if (!SSL_CTX_use_certificate_chain_file(context, side->cert_file)) {
        refuse_file(side, "tls_cert_file", side->cert_file, "failed to load the certificate");
    } else if (!SSL_CTX_use_PrivateKey_file(context, side->key_file, SSL_FILETYPE_PEM)) {
        if (encrypted)
            refuse(side, "tls_key_file", side->key_file, failed,
                   "it is encrypted; store it without a passphrase");
        else
            refuse_file(side, "tls_key_file", side->key_file, failed);
    } else if (!SSL_CTX_check_private_key(context)) {
        refuse(side, "tls_key_file", side->key_file, failed, "key type does not match the certificate");
    }
    SSL_CTX_set_default_passwd_cb_userdata(context, NULL);
    return side->problem == NULL;
}

/* OpenSSL completes a lone certificate's chain from the trusted ones. Once is enough. */
static void complete_chain(SSL_CTX *context)
{
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(context, &chain);
    if (sk_X509_num(chain) <= 0)
        SSL_CTX_build_cert_chain(context, SSL_BUILD_CHAIN_FLAG_NO_ROOT | SSL_BUILD_CHAIN_FLAG_IGNORE_ERROR);
    ERR_clear_error();
}

static bool show_certificate(struct side *side, const char *needed_by)
{
    if (!is_set(side->cert_file))
        return refuse_missing(side, "tls_cert_file", needed_by);
    if (!is_set(side->key_file))
        return refuse_missing(side, "tls_key_file", needed_by);
    if (!load_identity(side))
        return false;
    complete_chain(side->context);
    return true;
}

static bool make_context(struct side *side, const SSL_METHOD *method)
{
    side->context = SSL_CTX_new(method);
    if (side->context == NULL) {
        side->problem = xasprintf("could not set up TLS: %s", tls_take_error());
        return false;
    }
    /* PostgreSQL and libpq never resume a session. */
    SSL_CTX_set_session_cache_mode(side->context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(side->context, 0);
    SSL_CTX_set_options(side->context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(side->context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    return set_protocols(side) && set_ciphers(side);
}

static int select_alpn(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
                       const unsigned char *offered, unsigned offered_size, void *unused)
{
    (void)ssl, (void)unused;
    int result = SSL_select_next_proto((unsigned char **)chosen, chosen_size, alpn_list, sizeof alpn_list - 1,
                                       offered, offered_size);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool set_key_exchange(struct side *side, const char *dheparams, const char *curve)
{
    if (is_set(dheparams) && !is(dheparams, "auto") && !is(dheparams, "none"))
        return refuse(side, "tls_dheparams", dheparams, "unknown value", "use auto or none");
    SSL_CTX_set_dh_auto(side->context, !is(dheparams, "none"));
    if (!is_set(curve) || is(curve, "auto") || is(curve, "none") ||
        SSL_CTX_set1_groups_list(side->context, curve))
        return true;
    return refuse(side, "tls_ecdhcurve", curve, "unknown curve",
                  "use auto, or a name such as X25519 or prime256v1");
}

static bool set_up_for_clients(struct side *side, const struct config_settings *settings)
{
    if (side->mode == SSLMODE_DISABLE)
        return true;
    if (side->mode == SSLMODE_VERIFY_FULL && !is_set(side->ca_file))
        return refuse_missing(side, "tls_ca_file", "client_tls_sslmode = verify-full");
    if (!make_context(side, TLS_server_method()) ||
        !set_key_exchange(side, settings->client_tls_dheparams, settings->client_tls_ecdhcurve))
        return false;
    SSL_CTX_set_options(side->context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_alpn_select_cb(side->context, select_alpn, NULL);
    int demand = side->mode >= SSLMODE_VERIFY_CA ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
    if ((demand || is_set(side->ca_file)) && !trust_authorities(side, SSL_VERIFY_PEER | demand))
        return false;
    return show_certificate(side, "any client_tls_sslmode but disable");
}

static bool set_up_for_servers(struct side *side)
{
    if (side->mode == SSLMODE_DISABLE)
        return true;
    if (!make_context(side, TLS_client_method()))
        return false;
    SSL_CTX_set_alpn_protos(side->context, alpn_list, sizeof alpn_list - 1);
    if (side->mode >= SSLMODE_VERIFY_CA && !trust_authorities(side, SSL_VERIFY_PEER))
        return false;
    return (!is_set(side->cert_file) && !is_set(side->key_file)) ||
           show_certificate(side, "a certificate to be shown to servers");
}

struct tls_setup *tls_setup_load(const struct config_settings *settings, char **problem)
{
    struct side clients = SIDE(settings, client), servers = SIDE(settings, server);
    ERR_clear_error();
    bool usable = set_up_for_clients(&clients, settings) && set_up_for_servers(&servers);
    ERR_clear_error();
    struct tls_setup *setup = xmalloc(sizeof *setup);
    *setup = (struct tls_setup){clients.context, servers.context, servers.mode};
    if (usable)
        return setup;
    *problem = clients.problem ? clients.problem : servers.problem;
    tls_setup_free(setup);
    return NULL;
}

void tls_setup_free(struct tls_setup *setup)
{
    if (setup == NULL)
        return;
    SSL_CTX_free(setup->for_clients);
    SSL_CTX_free(setup->for_servers);
    free(setup);
}

void tls_install(struct tls_setup *setup)
{
    struct tls_setup old = tls_installed;
    tls_installed = *setup;
    *setup = old;
    tls_setup_free(setup);
}
