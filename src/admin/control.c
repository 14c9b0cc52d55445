#include "admin/control.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "auth/keyring.h"
#include "console.h"
#include "net/listener.h"
#include "net/lookup.h"
#include "net/tls.h"
#include "periodic.h"
#include "pidfile.h"
#include "signals.h"

#define SHUTDOWN_POLL_INTERVAL MILLISECONDS(20)

static struct control_options options;
static struct alarm shutdown_poll;
/* The running configuration with TLS values from SET that are not usable yet, as a certificate is without
 * its key. Only the next SET sees them, so the running configuration always describes the installed TLS. */
static const struct config *draft;

void log_diagnostics(struct config_diagnostics *diagnostics)
{
    for (size_t i = 0; i < diagnostics->count; i++)
        log_write(diagnostics->items[i].level, "%s", diagnostics->items[i].text);
    config_diagnostics_free(diagnostics);
}

/* Returns NULL, or why it cannot be opened. */
static char *open_log(const struct config_settings *settings)
{
    int file = settings->logfile ? log_open_file(settings->logfile) : -1;
    if (settings->logfile != NULL && file < 0)
        return xasprintf("cannot open logfile %s: %s", settings->logfile, strerror(errno));
    log_configure(file, !options.quiet, settings->has.verbose ? settings->verbose : options.verbose);
    return NULL;
}

static void raise_descriptor_limit(const struct config_settings *settings)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    long long expected =
        (long long)settings->max_client_conn + settings->default_pool_size + 4LL * settings->workers + 16;
    log_write(
        LEVEL_LOG,
        "kernel file descriptor limit: %llu (hard: %llu); max_client_conn: %d, max expected fd use: %lld",
        (unsigned long long)limit.rlim_cur, (unsigned long long)limit.rlim_max, settings->max_client_conn,
        expected);
}

bool control_start(const struct config *config, struct control_options given,
                   struct config_diagnostics *diagnostics)
{
    const struct config_settings *settings = &config->settings;
    options = given;
    char *problem = open_log(settings);
    if (problem != NULL) {
        log_write(LEVEL_FATAL, "%s", problem);
        free(problem);
        return false;
    }
    log_diagnostics(diagnostics);
    raise_descriptor_limit(settings);
    proxy_prepare(&console_hooks);
    workers_start((unsigned)settings->workers);
    signals_start();
    if (!pidfile_is_free(settings->pidfile) || !lookups_configure(settings) || !listeners_bind(settings) ||
        !pidfile_create(settings->pidfile)) {
        listeners_remove_socket_file();
        return false;
    }
    lookups_watch(proxy_address_vanished);
    workers_halt(NULL);
    registry_configure(config);
    workers_resume();
    proxy_start();
    periodic_start();
    log_write(LEVEL_LOG, "process up: " VERSION_TEXT ", libuv %s, workers: %d", uv_version_string(),
              settings->workers);
    return true;
}

static char *first_error(const struct config_diagnostics *diagnostics)
{
    for (size_t i = 0; i < diagnostics->count; i++) {
        if (diagnostics->items[i].level == LEVEL_ERROR)
            return xstrdup(diagnostics->items[i].text);
    }
    return NULL;
}

/* Takes over both. A NULL `tls` keeps the installed setup, so `next` must have the same TLS settings. */
static void commit(const struct config *next, struct tls_setup *tls)
{
    lookups_configure(&next->settings);
    /* Freeing a large snapshot should not prolong the halt. */
    const struct config *before = config_retain(registry.config);
    workers_halt(NULL);
    if (tls != NULL)
        tls_install(tls);
    registry_configure(next);
    listeners_retune(&next->settings);
    workers_resume();
    lookups_forget_unused(next);
    config_release(before);
}

static void replace_draft(const struct config *next)
{
    config_release(draft);
    draft = next;
}

static struct tls_setup *reload_tls(const struct config *config, char **problem)
{
    struct tls_setup *tls = tls_setup_load(&config->settings, problem);
    if (tls == NULL) {
        log_write(LEVEL_ERROR, "%s", *problem);
        log_write(LEVEL_ERROR, "TLS configuration could not be reloaded, keeping old configuration");
    }
    return tls;
}

char *control_reload(void)
{
    const char *path = configured()->conffile;
    struct config_diagnostics diagnostics = {0};
    const struct config *next = path ? config_load(path, registry.config, AUTH_FILE_REQUIRED, &diagnostics)
                                     : config_retain(registry.config);
    char *problem = first_error(&diagnostics);
    log_diagnostics(&diagnostics);
    struct tls_setup *tls = next ? reload_tls(next, &problem) : NULL;
    if (tls != NULL && (problem = open_log(&next->settings)) != NULL)
        log_write(LEVEL_ERROR, "%s", problem);
    if (problem != NULL) {
        /* The log may just have been rotated. */
        free(open_log(configured()));
        log_write(LEVEL_WARNING, "config file loading failed");
        tls_setup_free(tls);
        config_release(next);
        return problem;
    }
    keyring_forget_derived();
    replace_draft(NULL);
    commit(next, tls);
    return NULL;
}

static const struct config *derive(const struct config *from, const char *name, const char *value,
                                   char **problem)
{
    struct config_diagnostics diagnostics = {0};
    const struct config *next = config_with_setting(from, name, value, &diagnostics);
    *problem = first_error(&diagnostics);
    log_diagnostics(&diagnostics);
    return next;
}

static char *set_for_tls(const char *name, const char *value, char **notice)
{
    char *problem;
    const struct config *next = derive(draft ? draft : registry.config, name, value, &problem);
    if (next == NULL)
        return problem;
    struct tls_setup *tls = reload_tls(next, &problem);
    replace_draft(tls ? NULL : next);
    if (tls != NULL)
        commit(next, tls);
    else
        *notice = xstrdup("TLS settings could not be applied, still using old configuration");
    free(problem);
    return NULL;
}

char *control_set(const char *name, const char *value, char **notice)
{
    if (strcasestr(name, "_tls") != NULL)
        return set_for_tls(name, value, notice);
    char *problem;
    const struct config *next = derive(registry.config, name, value, &problem);
    const struct config *next_draft = next && draft ? derive(draft, name, value, &problem) : NULL;
    if (problem != NULL || (problem = open_log(&next->settings)) != NULL) {
        config_release(next);
        config_release(next_draft);
        return problem;
    }
    replace_draft(next_draft);
    commit(next, NULL);
    return NULL;
}

static void call_pools(const struct database *database)
{
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        if (database == NULL || pool->key.database == database)
            pool_call_lanes(pool);
    }
}

void control_set_paused(struct database *database, bool paused)
{
    *(database ? &database->paused_at : &registry.paused_at) = paused ? worker_now() : 0;
    call_pools(database);
}

void control_reconnect(struct database *only)
{
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next) {
        if (only == NULL || database == only)
            database_reconnect(database);
    }
}

int control_count_servers(const struct database *only)
{
    int count = 0;
    pthread_mutex_lock(&registry.lock);
    for (const struct database *database = registry.databases; database != NULL; database = database->hh.next)
        count += only == NULL || database == only ? database->servers : 0;
    pthread_mutex_unlock(&registry.lock);
    return count;
}

void control_exit(int status)
{
    workers_halt(proxy_stop);
    proxy_stop();
    listeners_remove_socket_file();
    pidfile_remove();
    exit(status);
}

static void on_shutdown_poll(struct alarm *alarm)
{
    bool for_clients = registry.shutdown == SHUTDOWN_WAIT_FOR_CLIENTS;
    if ((for_clients ? client_count : control_count_servers(NULL)) == 0) {
        log_write(LEVEL_LOG, "%s connections dropped, exiting", for_clients ? "client" : "server");
        control_exit(EXIT_SUCCESS);
    }
    alarm_set(alarm, worker_now() + SHUTDOWN_POLL_INTERVAL);
}

static void stop_listening(void)
{
    if (worker_index == 0)
        listeners_close_tcp();
}

void control_shut_down(enum shutdown_mode mode)
{
    workers_halt(stop_listening);
    if (registry.shutdown == SHUTDOWN_NONE)
        alarm_init(&shutdown_poll, on_shutdown_poll);
    registry.shutdown = mode;
    registry.shutdown_at = worker_now();
    call_pools(NULL);
    workers_resume();
    alarm_set(&shutdown_poll, worker_now() + SHUTDOWN_POLL_INTERVAL);
}
