/* Choosing how a client has to prove who it is. An unknown user goes through the same exchange as a known
 * one, and fails as a wrong password does. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "login.h"
#include "net/tls.h"

#define PASSWORD_FAILED "password authentication failed"

enum {
    CAUSE_SIZE = 768
};

/* The client gets PostgreSQL's words. PgBouncer's, which alerts and scripts look for, are the log's reason
 * and, where they differ, the detail. */
static void refuse_with(struct client *client, const char *code, char *message, const char *reason)
{
    const char *detail = strstr(message, reason) == NULL ? reason : NULL;
    /* Under md5, SCRAM is only a disguise for a user with no secret, and the log needs none. */
    const struct login *login = client->login;
    if ((login->rule ? login->rule->type : login->config->settings.auth_type) == AUTH_MD5 &&
        secret_kind(login->secret) == SECRET_NONE)
        reason = PASSWORD_FAILED;
    client_refuse(client, reason, &(struct error){.code = code, .message = message, .detail = detail});
    free(message);
}

struct wording {
    const char *code;
    const char *method;
    const char *reason;
};

static struct wording wording_of(const struct login *login)
{
    const char *code = SQLSTATE_INVALID_AUTHORIZATION;
    switch (login->method) {
    case AUTH_TRUST:
        return (struct wording){code, "\"trust\"", "\"trust\" authentication failed"};
    case AUTH_CERT:
        return (struct wording){code, "certificate", "certificate authentication failed"};
    case AUTH_PEER:
    case AUTH_OWN_UID:
        return (struct wording){code, "Peer", "unix socket login rejected"};
    case AUTH_PAM:
        return (struct wording){code, "PAM", "PAM authentication failed"};
    case AUTH_LDAP:
        return (struct wording){code, "LDAP", "LDAP authentication failed"};
    case AUTH_SCRAM:
        return (struct wording){SQLSTATE_INVALID_PASSWORD, "password", "SASL authentication failed"};
    default:
        return (struct wording){SQLSTATE_INVALID_PASSWORD, "password", PASSWORD_FAILED};
    }
}

void authenticate_refuse(struct client *client, const char *format, ...)
{
    char cause[CAUSE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    client_log(client, LEVEL_LOG, "%s", cause);
    struct wording wording = wording_of(client->login);
    refuse_with(
        client, wording.code,
        xasprintf("%s authentication failed for user \"%s\"", wording.method, client->login->claimed_user),
        wording.reason);
}

void authenticate_misconfigured(struct client *client, const char *format, ...)
{
    static const struct error error = {.code = SQLSTATE_CONFIG_FILE_ERROR, .message = "bouncer config error"};
    char cause[CAUSE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    client_log(client, LEVEL_ERROR, "%s", cause);
    client_refuse(client, error.message, &error);
}

static void refuse_by_rules(struct client *client)
{
    const struct login *login = client->login;
    char host[ADDRESS_TEXT_SIZE];
    if (login->rule != NULL)
        client_log(client, LEVEL_LOG, "line %zu of auth_hba_file rejects this login", login->rule->line);
    else
        client_log(client, LEVEL_LOG, "no line of auth_hba_file matches this login; add one to allow it");
    refuse_with(client, SQLSTATE_INVALID_AUTHORIZATION,
                xasprintf("%s for host \"%s\", user \"%s\", database \"%s\", %s",
                          login->rule ? "pg_hba.conf rejects connection" : "no pg_hba.conf entry",
                          client->remote.family == AF_UNIX ? "[local]" : address_host(&client->remote, host),
                          login->claimed_user, login->database,
                          login_is_encrypted(client) ? "SSL encryption" : "no encryption"),
                login->rule ? "login rejected" : "no authentication method is found");
}

static void consult_rules(struct client *client)
{
    struct login *login = client->login;
    login->rule =
        hba_match(login->config, &(struct hba_login){
                                     .database = login->database,
                                     .user = login->user,
                                     .family = client->remote.family,
                                     .ip = client->remote.ip,
                                     .encrypted = login_is_encrypted(client),
                                     .physical_replication = client->replication == REPLICATION_PHYSICAL,
                                 });
    login->method = login->rule ? login->rule->type : AUTH_REJECT;
}

static bool certificate_name_fits(void *context, const char *name)
{
    const struct login *login = context;
    return ident_allows(login->config, login->rule ? login->rule->map : NULL, name, login->user);
}

static void check_certificate(struct client *client)
{
    const struct login *login = client->login;
    if (stream_tls_peer_has_name(&client->stream, certificate_name_fits, client->login))
        login_authenticated(client);
    else if (!stream_is_encrypted(&client->stream))
        authenticate_refuse(client, "certificate authentication needs a TLS connection");
    else if (login->rule != NULL && login->rule->map != NULL)
        authenticate_refuse(client, "ident map: %s does not have a match", login->rule->map);
    else
        authenticate_refuse(client,
                            "the client showed no certificate whose common name or DNS name is the user's "
                            "name; one is asked for only if client_tls_ca_file is set");
}

static bool has_own_uid(const struct client *client)
{
    return client->remote.family == AF_UNIX && client->remote.uid == getuid();
}

void authenticate_by_method(struct client *client)
{
    struct login *login = client->login;
    if (login->method == AUTH_HBA)
        consult_rules(client);
    /* Any web site can make a browser connect, so where the browser is proves nothing. */
    if (login->is_for_page && (login->method == AUTH_ANY || login->method == AUTH_TRUST))
        login->method = AUTH_PLAIN;
    enum auth_type method = login->method;
    bool needs_no_password = method == AUTH_TRUST || method == AUTH_CERT || method == AUTH_PEER;
    if (method == AUTH_REJECT)
        refuse_by_rules(client);
    else if (needs_no_password && login->secret == NULL)
        authenticate_refuse(client, "no such user: %s", login->user);
    else if (method == AUTH_OWN_UID && !has_own_uid(client))
        authenticate_refuse(client,
                            "only the pooler's own system user may log in, as the URL has no password");
    else if (method == AUTH_CERT)
        check_certificate(client);
    else if (method == AUTH_PEER)
        external_check_peer(client);
    else if (method == AUTH_ANY || method == AUTH_TRUST || method == AUTH_OWN_UID)
        login_authenticated(client);
    else
        passwords_begin(client);
}

void authenticate_begin(struct client *client)
{
    struct login *login = client->login;
    login->config = config_retain(registry.config);
    enum auth_type method = login->method = configured()->auth_type;
    login->secret = xstrdup(config_secret(registry.config, login->user));
    bool for_console = config_is_console(login->database);
    bool has_auth_user = config_auth_source(registry.config, registry_entry(login->database)).user != NULL;
    if (for_console && (config_is_console(login->user) || method == AUTH_OWN_UID) && has_own_uid(client)) {
        if (configured()->log_connections)
            client_log(client, LEVEL_LOG, "pgbouncer access from unix socket");
        login->admin = true;
        login_authenticated(client);
    } else if (has_auth_user && !for_console && (method == AUTH_PAM || method == AUTH_LDAP)) {
        authenticate_misconfigured(client, "%s can't be used together with database authentication",
                                   method == AUTH_PAM ? "PAM" : "LDAP");
    } else if (has_auth_user && login->secret == NULL && method != AUTH_ANY && method != AUTH_OWN_UID &&
               method != AUTH_PAM && method != AUTH_LDAP && method != AUTH_PASSTHROUGH) {
        auth_query_begin(client);
    } else {
        authenticate_by_method(client);
    }
}
