#include "stage.h"

#include <stdlib.h>

#include "confine.h"
#include "console/console.h"
#include "script.h"

#define SERVER "host=127.0.0.1 user=app password=" SERVER_PASSWORD
#define SETTINGS                                                                                   \
    "[pgbouncer]\nauth_type = hba\nauth_hba_file = hba\nauth_file = users\nscram_iterations = 1\n" \
    "pool_mode = transaction\ndefault_pool_size = 2\nmax_prepared_statements = 3\npeer_id = 1\n"   \
    "server_login_retry = 0.1\nquery_timeout = 2\nidle_transaction_timeout = 2\nworkers = 2\n"     \
    "client_login_timeout = 2\nserver_connect_timeout = 1\nleak_detection_threshold = 1\n"         \
    "ignore_startup_parameters = ignored\n"
#define NO_KEY "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="

static const char main_file[] =
    SETTINGS "%include console\n"
             "[databases]\n"
             "tx = " SERVER "\n"
             "session = " SERVER " pool_mode=session connect_query='SET a.b = 1'\n"
             "statement = " SERVER " pool_mode=statement pool_size=1\n"
             "lookup = host=127.0.0.1,127.0.0.2 auth_user=app\n"
             "* = host=127.0.0.1\n"
             "[peers]\n"
             "2 = host=127.0.0.1\n"
             "[rules]\n"
             "refuse = pattern=TRUNCATE reject=no\n"
             "keep = hint=keep cache_ttl=0.2 cache_swr=0.2 cache_tags=a\n"
             "aside = hint=aside pool=aside pool_size=1\n";
static const char hba_file[] = "local all through passthrough\n"
                               "local all,replication app,admin,stats trust\n"
                               "local all all password\n"
                               "host all,replication app,admin,stats all trust\n"
                               "host all plain,found all password\n"
                               "host all md5 all md5\n"
                               "host all all all scram-sha-256\n";
static const char users_file[] = "\"app\" \"" SERVER_PASSWORD "\"\n"
                                 "\"admin\" \"pw\"\n\"stats\" \"pw\"\n\"plain\" \"pw\"\n\"md5\" \"pw\"\n"
                                 "\"" LOCKED_USER "\" \"SCRAM-SHA-256$1:c2FsdA==$" NO_KEY ":" NO_KEY "\"\n";

static const struct config *with_databases, *without_databases;

static const struct config *load(const char *path)
{
    struct config_diagnostics diagnostics = {0};
    const struct config *config = config_load(path, NULL, AUTH_FILE_REQUIRED, &diagnostics);
    if (config == NULL)
        fuzz_fail("%s", diagnostics.items[0].text);
    config_diagnostics_free(&diagnostics);
    return config;
}

static void start(bool has_console)
{
    files_put("main.ini", BYTES(main_file));
    files_put("empty.ini", BYTES(SETTINGS));
    files_put("console", has_console ? BYTES("admin_users = admin\nstats_users = stats\n") : BYTES(""));
    files_put("hba", BYTES(hba_file));
    files_put("users", BYTES(users_file));
    with_databases = load("main.ini");
    without_databases = load("empty.ini");
    workers_start(2);
    proxy_prepare(&console_hooks);
    registry_configure(config_retain(without_databases));
    proxy_start();
}

void stage_open(bool has_console)
{
    world_begin(1, getenv("FUZZ_TRACE") != NULL);
    sockets_configure(1024, 20);
    if (with_databases == NULL)
        start(has_console);
    worker_index = worker_count;
    registry_configure(config_retain(with_databases));
}

void stage_close(void)
{
    workers_halt(proxy_stop);
    proxy_stop();
    world_run_for(MILLISECONDS(500));
    worker_index = worker_count;
    expect(client_count == 0 && registry.clients == 0);
    registry.paused_at = 0;
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next) {
        expect(database->servers == 0 && database->clients == 0 && database->guests == 0);
        database->paused_at = 0;
        database->disabled = false;
    }
    registry_configure(config_retain(without_databases));
    world_run_for(MILLISECONDS(10));
    worker_index = worker_count;
    /* A home pool outlasts its branches by a round. */
    for (int round = 0; round < 2; round++)
        registry_collect(world_now + SECONDS(7200));
    expect(registry.pools == NULL && registry.databases == NULL);
}

void stage_hear(struct bytes said)
{
    expect(!contains(said, SERVER_PASSWORD));
}
