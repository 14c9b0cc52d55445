/* A password is right if the directory accepts a bind with it. Each check has a connection of its own. */
#include <ldap.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "ldap_deadline.h"
#include "ldap_names.h"
#include "verifiers.h"

/* On one server. */
struct attempt {
    struct verification *verification;
    const char *uri;
    LDAP *connection;
    struct deadline deadline;
    bool unavailable; /* it gave no verdict, so the next server is asked */
};

static bool step_passed(struct attempt *attempt, int result, const char *step, const char *remedy)
{
    if (result == LDAP_SUCCESS)
        return true;
    if (attempt->deadline.missed)
        result = LDAP_TIMEOUT;
    const struct ldap_options *options = attempt->verification->ldap;
    attempt->unavailable = LDAP_API_ERROR(result) || result == LDAP_BUSY || result == LDAP_UNAVAILABLE;
    if (result == LDAP_SERVER_DOWN || result == LDAP_CONNECT_ERROR || result == LDAP_TIMEOUT)
        remedy =
            options->ldaps || options->start_tls
                ? "check that the server is up, and that its certificate has that name and is trusted by "
                  "TLS_CACERT in ldap.conf"
                : "check ldapserver and ldapport, and that the server is up";
    char *diagnosis = NULL;
    if (attempt->connection != NULL)
        ldap_get_option(attempt->connection, LDAP_OPT_DIAGNOSTIC_MESSAGE, &diagnosis);
    verification_fail(attempt->verification, "LDAP %s failed on %.100s: %s%s%.150s; %s", step, attempt->uri,
                      ldap_err2string(result), diagnosis && diagnosis[0] ? ": " : "",
                      diagnosis ? diagnosis : "", remedy);
    ldap_memfree(diagnosis);
    return false;
}

static bool set_options(LDAP *connection)
{
    const struct timeval timeout = {.tv_sec = DIRECTORY_TIMEOUT_SECONDS};
    /* Following a referral would send a password to a server that the operator never named. */
    return ldap_set_option(connection, LDAP_OPT_PROTOCOL_VERSION, &(int){LDAP_VERSION3}) ==
               LDAP_OPT_SUCCESS &&
           ldap_set_option(connection, LDAP_OPT_REFERRALS, LDAP_OPT_OFF) == LDAP_OPT_SUCCESS &&
           ldap_set_option(connection, LDAP_OPT_NETWORK_TIMEOUT, &timeout) == LDAP_OPT_SUCCESS &&
           ldap_set_option(connection, LDAP_OPT_TIMEOUT, &timeout) == LDAP_OPT_SUCCESS;
}

static bool open_connection(struct attempt *attempt)
{
    int result = ldap_initialize(&attempt->connection, attempt->uri);
    if (result == LDAP_SUCCESS &&
        !(set_options(attempt->connection) && deadline_install(&attempt->deadline, attempt->connection)))
        result = LDAP_LOCAL_ERROR;
    return step_passed(attempt, result, "set-up", "check ldapserver") &&
           (!attempt->verification->ldap->start_tls ||
            step_passed(attempt, ldap_start_tls_s(attempt->connection, NULL, NULL), "StartTLS",
                        "give the server a certificate"));
}

static int bind_as(struct attempt *attempt, const char *dn, const char *password)
{
    struct berval credentials = {password ? strlen(password) : 0, (char *)password};
    return ldap_sasl_bind_s(attempt->connection, dn, LDAP_SASL_SIMPLE, &credentials, NULL, NULL, NULL);
}

static char *only_hit(struct attempt *attempt, int result, LDAPMessage *hits, const char *filter)
{
    /* A limit of the server's own can cut several hits down to one. */
    bool cut_short = result == LDAP_SIZELIMIT_EXCEEDED;
    if (!cut_short && !step_passed(attempt, result, "search", "check ldapbasedn and the search filter"))
        return NULL;
    int count = ldap_count_entries(attempt->connection, hits);
    if (cut_short || count > 1) {
        verification_fail(attempt->verification,
                          "more than one LDAP entry matches %.300s; narrow ldapbasedn or the filter", filter);
        return NULL;
    }
    char *found =
        count == 1 ? ldap_get_dn(attempt->connection, ldap_first_entry(attempt->connection, hits)) : NULL;
    char *dn = found && found[0] ? xstrdup(found) : NULL;
    ldap_memfree(found);
    if (dn == NULL)
        verification_fail(attempt->verification,
                          "no LDAP entry matches %.300s; if the user exists, check ldapbasedn and that "
                          "ldapbinddn may see the entry",
                          filter);
    return dn;
}

static char *search_for_user(struct attempt *attempt)
{
    static const int scopes[] = {
        [SEARCH_SUBTREE] = LDAP_SCOPE_SUBTREE,
        [SEARCH_ONE_LEVEL] = LDAP_SCOPE_ONELEVEL,
        [SEARCH_BASE] = LDAP_SCOPE_BASE,
    };
    const struct ldap_options *options = attempt->verification->ldap;
    if (!step_passed(attempt, bind_as(attempt, options->bind_dn, options->bind_password),
                     "bind for the search", "check ldapbinddn and ldapbindpasswd"))
        return NULL;

    char *filter = directory_filter(options, attempt->verification->user);
    LDAPMessage *hits = NULL;
    int result = ldap_search_ext_s(attempt->connection, options->base_dn, scopes[options->scope], filter,
                                   (char *[]){LDAP_NO_ATTRS, NULL}, false, NULL, NULL,
                                   &(struct timeval){.tv_sec = DIRECTORY_TIMEOUT_SECONDS}, 2, &hits);
    char *dn = only_hit(attempt, result, hits, filter);
    ldap_msgfree(hits);
    free(filter);
    return dn;
}

static bool bind_as_user(struct attempt *attempt)
{
    const struct verification *verification = attempt->verification;
    bool search = verification->ldap->base_dn != NULL;
    char *dn = search ? search_for_user(attempt) : directory_dn(verification->ldap, verification->user);
    if (dn == NULL)
        return false;
    char *step = xasprintf("bind as \"%.200s\"", dn);
    bool passed = step_passed(attempt, bind_as(attempt, dn, verification->password), step,
                              search ? "the password is wrong, or the entry may not log in"
                                     : "if the password is right, check ldapprefix and ldapsuffix");
    free(step);
    free(dn);
    return passed;
}

static bool ask_in_turn(struct verification *verification, char *servers)
{
    char *rest = NULL;
    for (char *host = strtok_r(servers, " \t", &rest); host; host = strtok_r(NULL, " \t", &rest)) {
        char *uri = directory_uri(verification->ldap, host);
        struct attempt attempt = {.verification = verification, .uri = uri};
        bool passed = open_connection(&attempt) && bind_as_user(&attempt);
        if (attempt.connection != NULL)
            ldap_unbind_ext(attempt.connection, NULL, NULL);
        free(uri);
        if (passed || !attempt.unavailable || verification->abandoned)
            return passed;
    }
    return false;
}

/* From the SRV records of the domain that the base DN spells, as "host:port host:port". */
static char *discover_servers(struct verification *verification)
{
    char *domain = NULL, *found = NULL;
    if (ldap_dn2domain(verification->ldap->base_dn, &domain) != 0 || domain == NULL)
        verification_fail(verification,
                          "ldapbasedn has no dc= parts to find LDAP servers by; set ldapserver");
    else if (ldap_domain2hostlist(domain, &found) != LDAP_SUCCESS || found == NULL)
        verification_fail(verification, "DNS has no SRV record for _ldap._tcp.%s; set ldapserver", domain);
    char *servers = xstrdup(found);
    ldap_memfree(found);
    ldap_memfree(domain);
    return servers;
}

/* The library sets itself up on first use, which is not thread-safe. This also reads the trusted
 * certificates. */
static void start_library(void)
{
    ldap_set_option(NULL, LDAP_OPT_X_TLS_NEWCTX, &(int){0});
}

bool verify_with_ldap(struct verification *verification)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);

    const struct ldap_options *options = verification->ldap;
    if (options->base_dn != NULL && !directory_can_search_for(verification->user))
        return verification_fail(verification, "a name with any of * ( ) \\ / is not searched for in LDAP");
    char *servers = options->servers ? xstrdup(options->servers) : discover_servers(verification);
    bool passed = servers != NULL && ask_in_turn(verification, servers);
    free(servers);
    return passed;
}
