#include "tls_names.h"

#include <openssl/x509v3.h>
#include <strings.h>

struct search {
    bool (*accepts)(void *context, const char *name);
    void *context;
    bool saw_dns_name;
    bool saw_address;
};

bool host_is_address(const char *host)
{
    return host[strspn(host, "0123456789.")] == '\0' || strchr(host, ':') != NULL;
}

/* A name with a zero byte in it would pass for its first part. */
static bool offer(const struct search *search, const ASN1_STRING *name)
{
    unsigned char *text = NULL;
    int size = ASN1_STRING_to_UTF8(&text, name);
    bool accepted =
        size > 0 && strlen((char *)text) == (size_t)size && search->accepts(search->context, (char *)text);
    OPENSSL_free(text);
    return accepted;
}

static bool search_alternative_names(struct search *search, X509 *certificate)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool found = false;
    for (int i = 0; i < sk_GENERAL_NAME_num(names) && !found; i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        search->saw_dns_name |= name->type == GEN_DNS;
        search->saw_address |= name->type == GEN_IPADD;
        found = name->type == GEN_DNS && offer(search, name->d.dNSName);
    }
    GENERAL_NAMES_free(names);
    return found;
}

static bool search_common_name(const struct search *search, X509 *certificate)
{
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    return index >= 0 && offer(search, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
}

bool certificate_has_name(X509 *certificate, bool (*accepts)(void *context, const char *name), void *context)
{
    struct search search = {accepts, context};
    return search_common_name(&search, certificate) || search_alternative_names(&search, certificate);
}

/* A wildcard stands for the whole first label, and for nothing else. */
static bool covers_host(void *context, const char *name)
{
    const char *host = context, *domain = strchr(host, '.');
    if (strncmp(name, "*.", 2) == 0 && name[2] != '\0')
        return domain != NULL && domain != host && strcasecmp(name + 1, domain) == 0;
    return strcasecmp(name, host) == 0;
}

/* X509_check_host differs from libpq, in that it never looks for an address among the names. */
bool certificate_is_for_host(X509 *certificate, const char *host)
{
    struct search search = {covers_host, (void *)host};
    bool is_address = host_is_address(host);
    if (search_alternative_names(&search, certificate) ||
        (is_address && X509_check_ip_asc(certificate, host, 0) == 1))
        return true;
    return !(is_address ? search.saw_address : search.saw_dns_name) &&
           search_common_name(&search, certificate);
}

struct bytes certificate_binding(X509 *certificate, char space[TLS_MAX_BINDING_SIZE])
{
    _Static_assert(TLS_MAX_BINDING_SIZE >= EVP_MAX_MD_SIZE, "any digest must fit");
    int hash = NID_undef;
    unsigned size = 0;
    X509_get_signature_info(certificate, &hash, NULL, NULL, NULL);
    const EVP_MD *digest = EVP_get_digestbynid(hash == NID_md5 || hash == NID_sha1 ? NID_sha256 : hash);
    if (digest == NULL || !X509_digest(certificate, digest, (unsigned char *)space, &size))
        size = 0;
    return (struct bytes){space, size};
}
