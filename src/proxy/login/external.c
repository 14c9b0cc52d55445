/* Logins that the system decides: PAM, LDAP, and the name of a Unix socket's peer. Any of them can be slow.
 */
#include <pwd.h>
#include <stdlib.h>

#include "auth/verifier.h"
#include "login.h"

/* It has its own copies, as the client may leave meanwhile. */
struct external_check {
    struct verification verification;
    struct task task;
    struct client_ref client;
    const struct config *config; /* holds the LDAP options */
    char *user;
    char *password;
    char host[ADDRESS_TEXT_SIZE];
};

struct peer_check {
    struct client_ref client;
    uid_t uid;
    char *name; /* NULL if the system has none */
};

static void check_free(struct external_check *check)
{
    config_release(check->config);
    free_secret(check->password);
    free(check->user);
    free(check);
}

static void on_back(struct task *task)
{
    struct external_check *check = CONTAINER_OF(task, struct external_check, task);
    struct client *client = client_find(check->client);
    if (client != NULL) {
        client->login->abandoned = NULL;
        if (check->verification.passed)
            login_authenticated(client);
        else
            authenticate_refuse(client, "%s", check->verification.cause);
        login_resume(client);
    }
    check_free(check);
}

static void on_verified(struct verification *verification)
{
    struct external_check *check = CONTAINER_OF(verification, struct external_check, verification);
    worker_post(check->client.worker, &check->task);
}

void external_check_password(struct client *client)
{
    struct login *login = client->login;
    const struct ldap_options *ldap = login->rule ? login->rule->ldap : login->config->ldap;
    if (login->method == AUTH_LDAP && ldap == NULL) {
        authenticate_misconfigured(client, "LDAP has no options: set auth_ldap_options");
        return;
    }
    struct external_check *check = xcalloc(1, sizeof *check);
    check->client = client_ref(client);
    check->config = config_retain(login->config);
    task_init(&check->task, on_back);
    struct verification *verification = &check->verification;
    verification->ldap = login->method == AUTH_LDAP ? ldap : NULL;
    verification->user = check->user = xstrdup(login->user);
    verification->password = check->password = xstrdup(login->password);
    verification->remote_host =
        client->remote.family == AF_UNIX ? NULL : address_host(&client->remote, check->host);
    verification->done = on_verified;
    if (verifier_submit(verification)) {
        login->step = LOGIN_CHECKING;
        login->abandoned = &verification->abandoned;
        return;
    }
    check_free(check);
    client_log(client, LEVEL_WARNING, "too many logins wait for %s, which may be slow or down",
               auth_type_name(login->method));
    client_fail_with(client, SQLSTATE_TOO_MANY_CONNECTIONS, "sorry, too many clients already");
}

static void find_system_name(void *context)
{
    struct peer_check *check = context;
    struct passwd entry, *found = NULL;
    char space[16 * 1024];
    getpwuid_r(check->uid, &entry, space, sizeof space, &found);
    check->name = found ? xstrdup(found->pw_name) : NULL;
}

static void judge_peer(struct client *client, const struct peer_check *check)
{
    const struct login *login = client->login;
    const char *map = login->rule->map;
    if (check->name == NULL)
        authenticate_refuse(client, "the system has no name for the peer's uid %u", (unsigned)check->uid);
    else if (ident_allows(login->config, map, check->name, login->user))
        login_authenticated(client);
    else if (map != NULL)
        authenticate_refuse(client, "ident map %s cannot be matched by system user \"%s\"", map, check->name);
    else
        authenticate_refuse(client, "the peer is system user \"%s\"; another name needs an ident map",
                            check->name);
}

static void on_system_name(void *context)
{
    struct peer_check *check = context;
    struct client *client = client_find(check->client);
    if (client != NULL) {
        judge_peer(client, check);
        login_resume(client);
    }
    free(check->name);
    free(check);
}

void external_check_peer(struct client *client)
{
    if (client->remote.family != AF_UNIX) {
        authenticate_refuse(client, "peer authentication works only on a Unix socket");
        return;
    }
    struct peer_check *check = xmalloc(sizeof *check);
    *check = (struct peer_check){client_ref(client), client->remote.uid};
    client->login->step = LOGIN_CHECKING;
    worker_offload(find_system_name, on_system_name, check);
}
