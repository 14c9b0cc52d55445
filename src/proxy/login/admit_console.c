/* An authenticated client joins the console. */
#include "login.h"

static void greet_for_console(struct client *client)
{
    static const struct setting fixed[] = {
        {"server_version", PGBOUNCER_VERSION "/bouncer"},
        {"client_encoding", "UTF8"},
        {"server_encoding", "UTF8"},
        {"DateStyle", "ISO"},
        {"TimeZone", "GMT"},
        {"standard_conforming_strings", "on"},
        {"is_superuser", "on"},
    };
    struct settings_builder builder = {0};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        settings_add(&builder, fixed[i].name, fixed[i].value);
    /* Its client_encoding is not among these, as the console converts nothing. */
    static const char *const repeated[] = {APPLICATION_NAME, "DateStyle", "IntervalStyle", "TimeZone"};
    for (size_t i = 0; i < COUNT_OF(repeated); i++) {
        if (settings_get(client->startup, repeated[i]) != NULL)
            settings_add(&builder, repeated[i], settings_get(client->startup, repeated[i]));
    }
    const struct settings *reported = settings_build(&builder);
    login_send_greeting(client, reported);
    settings_unref(reported);
}

static const char *exceeded_console_limit(const struct client *client)
{
    const struct roster *roster = &client_rosters[worker_index];
    int namesakes = 0;
    const struct client *other;
    for (uint32_t cursor = 0; (other = roster_next(roster, &cursor)) != NULL;)
        namesakes += other != client && strcmp(other->login->user, client->login->user) == 0;
    return registry_console_is_full(client->login->user, (int)roster->count - 1, namesakes);
}

void login_adopt_console(struct client *client, const char *user, bool admin)
{
    login_begin(client);
    struct login *login = client->login;
    list_remove(&login->link);
    login->step = LOGIN_PASSED;
    login->user = xstrdup(user);
    login->database = xstrdup(CONSOLE_NAME);
    login->admin = admin;
}

void login_open_console(struct client *client)
{
    client->state = CLIENT_CONSOLE;
    client->login->console = console->opened(client, client->login->admin);
}

void login_enter_console(struct client *client)
{
    const char *limit = client->login->admin ? NULL : exceeded_console_limit(client);
    if (limit != NULL) {
        client_fail_with(client, SQLSTATE_TOO_MANY_CONNECTIONS, limit);
        return;
    }
    login_open_console(client);
    greet_for_console(client);
}

void login_admit_to_console(struct client *client)
{
    struct login *login = client->login;
    login->admin = login->admin || name_list_contains(&configured()->admin_users, login->user);
    free_secret(login->password);
    login->password = NULL;
    if (client->replication != REPLICATION_NONE)
        client_fail_with(client, SQLSTATE_FEATURE_NOT_SUPPORTED,
                         "the console does not take replication connections");
    else if (login->admin || name_list_contains(&configured()->stats_users, login->user) ||
             (configured()->auth_type == AUTH_ANY && !login->is_for_page))
        client_move_to_console(client);
    else
        client_fail_with(client, SQLSTATE_INVALID_AUTHORIZATION, "not allowed");
}
