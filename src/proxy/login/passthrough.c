/* auth_type = passthrough. A password is tried on a new connection outside the pool's size, so that wrong
 * ones cost the pool's clients nothing. The login is a guest of its own user's pool meanwhile. */
#include "auth/crypto.h"
#include "login.h"
#include "query/link.h"
#include "servers/server_login.h"

enum {
    MAX_CHECKS = 8 /* at once, for one database entry */
};

/* Those of the `*` entry count together, as a client can make up any number of names for it. */
static _Atomic int fallback_checks;

static struct queue {
    struct list logins;
    struct task wake;
} queues[MAX_WORKERS];

static void on_wake(struct task *task)
{
    (void)task;
    passthrough_serve_queue();
}

__attribute__((constructor)) static void prepare_queues(void)
{
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        list_init(&queues[i].logins);
        task_init(&queues[i].wake, on_wake);
    }
}

void passthrough_forget(struct login *login)
{
    list_remove(&login->passthrough_link);
    if (login->password_checks == NULL)
        return;
    (*login->password_checks)--;
    login->password_checks = NULL;
    for (unsigned i = 0; i < worker_count; i++)
        worker_post(i, &queues[i].wake);
}

static void pass(struct client *client)
{
    struct pool *pool = client->lane->pool;
    passthrough_forget(client->login);
    /* The pool has it already, with the time at which the server accepted it. */
    free_secret(client->login->password);
    client->login->password = NULL;
    client->lane = NULL;
    login_authenticated(client);
    registry_dismiss(pool, NULL);
}

static bool is_remembered(const struct client *client)
{
    struct learnt_secret secret = pool_secret(client->lane->pool);
    bool remembered = secret.accepted_by_server &&
                      clock_since(worker_now(), secret.at) < configured()->auth_passthrough_ttl &&
                      crypto_texts_equal(secret.text, client->login->password);
    free_secret(secret.text);
    return remembered;
}

static void try_to_start(struct client *client)
{
    struct database *database = client_database(client);
    if (is_remembered(client)) {
        pass(client);
        return;
    }
    if (database_closed_since(database) != 0)
        return;
    _Atomic int *checks = database_is_automatic(database) ? &fallback_checks : &database->password_checks;
    if ((*checks)++ >= MAX_CHECKS || !pool_claim_outside(client->lane->pool, worker_now())) {
        (*checks)--;
        return;
    }
    list_remove(&client->login->passthrough_link);
    client->login->password_checks = checks;
    client->server = server_open(client->lane, SEAT_OUTSIDE, NULL);
    client->server->client = client;
}

void passthrough_serve_queue(void)
{
    list_each_safe(link, &queues[worker_index].logins) {
        struct client *client = CONTAINER_OF(link, struct login, passthrough_link)->client;
        try_to_start(client);
        if (client->login == NULL || client->login->step == LOGIN_PASSED)
            login_resume(client);
    }
}

void passthrough_check(struct client *client)
{
    struct login *login = client->login;
    /* PostgreSQL cannot have such a password, and we would take it for the hash that it looks like. */
    if (secret_kind(login->password) != SECRET_PLAIN || strlen(login->password) > CONFIG_MAX_SECRET) {
        authenticate_refuse(client, "the password has the form of a stored secret, or is too long");
        return;
    }
    /* The server would cut it short, and so accept a name that no rule or limit here knows. */
    if (strlen(login->user) >= SQL_NAME_SIZE) {
        authenticate_refuse(client, "the user name is longer than a role's can be");
        return;
    }
    if (!registry_has_room_for_guest(login->database, login->user)) {
        client_fail(client, &too_many_unproven_pools);
        return;
    }
    struct pool *pool = registry_admit_guest(login->database, login->user, true);
    if (pool == NULL && configured()->auth_dbname != NULL)
        pool = registry_admit_guest(configured()->auth_dbname, login->user, false);
    if (pool == NULL) {
        authenticate_refuse(client, "database %s has no server to check the password with; set auth_dbname",
                            login->database);
        return;
    }
    client->lane = pool_lane(pool);
    login->step = LOGIN_CHECKING;
    list_append(&queues[worker_index].logins, &login->passthrough_link);
    try_to_start(client);
}

struct client *passthrough_client(const struct server *server)
{
    struct client *client = server->client;
    return client != NULL && client->login != NULL && client->login->password_checks != NULL ? client : NULL;
}

bool passthrough_passed(struct server *server)
{
    struct client *client = server->client;
    struct pool *pool = server_pool(server);
    pool_learn_secret(pool, &(struct learnt_secret){client->login->password, server->seat.opened_at, true});
    bool is_useful = server->replication == REPLICATION_NONE && server_entry(server)->user == NULL &&
                     strcmp(pool->key.database->name, client->login->database) == 0;
    link_detach(server);
    bool stays = is_useful && seat_come_inside(&server->seat);
    if (!stays)
        server_close(server, "the password is checked");
    pass(client);
    login_resume(client);
    return stays;
}
