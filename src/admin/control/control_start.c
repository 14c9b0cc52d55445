/* The steps of starting. */
#include <ares.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "config/demand.h"
#include "console/console.h"
#include "control_config.h"
#include "control_takeover.h"
#include "daemon.h"
#include "http/web.h"
#include "net/http_sockets.h"
#include "net/listener.h"
#include "net/lookup.h"
#include "net/tls.h"
#include "periodic.h"
#include "pidfile.h"
#include "pool/meter.h"
#include "service.h"
#include "signals.h"
#include "util/reserve.h"

enum {
    DESCRIPTORS_PER_THREAD = 4,
    OTHER_DESCRIPTORS = 16,
};

struct start {
    const struct config *config;
    struct control_options options;
    int passed_sockets;
};

static bool fail(const char *what, const char *why)
{
    log_write(LEVEL_FATAL, "%s%s", what, why);
    return false;
}

/* The log is opened only as the final user, who has to be able to open it again. */
static bool become_user_and_open_log(const struct config_settings *settings, struct control_options options)
{
    if (!daemon_become_user(options.user ? options.user : settings->user))
        return false;
    char *problem = open_logfile(settings);
    apply_log_settings(settings);
    bool opened = problem == NULL || fail(problem, "");
    free(problem);
    return opened;
}

/* A key may be readable by root alone, so TLS comes first. What went wrong belongs in the log, so it comes
 * last. */
static bool read_files(const struct start *start, const struct config_diagnostics *diagnostics)
{
    const struct config_settings *settings = &start->config->settings;
    char *problem = NULL;
    struct tls_setup *tls = tls_setup_load(settings, &problem);
    if (tls != NULL)
        tls_install(tls);
    bool ready = become_user_and_open_log(settings, start->options);
    daemon_restrict(start->config);
    log_diagnostics(diagnostics);
    if (problem != NULL)
        ready = fail("TLS setup failed: ", problem);
    free(problem);
    return ready;
}

static bool is_only_instance(const struct start *start)
{
    const struct config_settings *settings = &start->config->settings;
    return (start->passed_sockets > 0 || takeover_predecessor() != 0 ||
            listeners_unix_socket_is_free(settings)) &&
           pidfile_is_free(settings->pidfile, takeover_predecessor());
}

/* A unit's ExecReload has to return, but the service manager still tracks the process and takes its log. */
static bool stays_with_manager(struct control_options options)
{
    return options.takeover && service_is_managed();
}

static bool detach_if_asked(const struct start *start)
{
    if (start->options.daemon && !start->config->settings.pidfile && !stays_with_manager(start->options))
        return fail("daemon needs pidfile configured", "");
    if (start->options.daemon && !daemon_detach())
        return false;
    log_release();
    return true;
}

long long control_expected_descriptors(const struct config *config)
{
    const struct config_settings *settings = &config->settings;
    struct demand demand = {0};
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;)
        demand_add_entry(&demand, config, entry);
    long long servers = demand_most(&demand);
    demand_free(&demand);
    return settings->max_client_conn + (servers == DEMAND_UNLIMITED ? settings->max_client_conn : servers) +
           DESCRIPTORS_PER_THREAD * (settings->workers + 2LL) +
           (settings->http_listen ? MAX_WEB_DESCRIPTORS : 0) + OTHER_DESCRIPTORS;
}

static void raise_descriptor_limit(const struct config *config)
{
    const struct config_settings *settings = &config->settings;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    long long expected = control_expected_descriptors(config);
    log_write(
        LEVEL_LOG,
        "kernel file descriptor limit: %llu (hard: %llu); max_client_conn: %d, max expected fd use: %lld",
        (unsigned long long)limit.rlim_cur, (unsigned long long)limit.rlim_max, settings->max_client_conn,
        expected);
}

static bool start_threads(const struct config *config)
{
    raise_descriptor_limit(config);
    proxy_prepare(&console_hooks);
    workers_start((unsigned)config->settings.workers);
    signals_start();
    if (!lookups_configure(&config->settings))
        return false;
    lookups_watch(proxy_address_vanished);
    return true;
}

static bool adopt_passed_sockets(int count, const struct config_settings *settings)
{
    if (settings->listen_addr.count > 0)
        log_write(LEVEL_WARNING, "sockets passed from service manager, cf_listen_addr ignored");
    if (settings->has.unix_socket_dir && settings->unix_socket_dir != NULL)
        log_write(LEVEL_WARNING, "sockets passed from service manager, cf_unix_socket_dir ignored");
    for (int fd = FIRST_PASSED_SOCKET; fd < FIRST_PASSED_SOCKET + count; fd++) {
        if (!listeners_adopt(fd, settings))
            return false;
        log_write(LEVEL_LOG, "socket passed from service manager (fd %d)", fd);
    }
    return true;
}

static bool claim_sockets(const struct start *start)
{
    const struct config_settings *settings = &start->config->settings;
    bool is_claimed = start->passed_sockets > 0 ? adopt_passed_sockets(start->passed_sockets, settings)
                                                : listeners_bind(settings);
    listeners_drop_inherited();
    return is_claimed && http_sockets_open(settings);
}

static bool claim_sockets_and_pidfile(const struct start *start)
{
    if (takeover_predecessor() != 0)
        return claim_sockets(start);
    if (claim_sockets(start) && pidfile_create(start->config->settings.pidfile))
        return true;
    listeners_remove_socket_file();
    return false;
}

static bool make_way(const struct start *start)
{
    if (!start->options.takeover)
        return is_only_instance(start) && detach_if_asked(start) && start_threads(start->config);
    if (!detach_if_asked(start) || !start_threads(start->config) ||
        !takeover_approach(&start->config->settings))
        return false;
    if (is_only_instance(start))
        return true;
    if (takeover_predecessor() == 0)
        fail("takeover: what is running offers none, and has been left alone. ",
             "Only a pgcarpool with the same listen_port and unix_socket_dir can be taken over; stop a "
             "PgBouncer first");
    return false;
}

/* All that can fail in a takeover comes before the first connection, so the workers stay halted if it does.
 */
static bool serve(const struct start *start)
{
    proxy_watch_clusters();
    workers_halt(NULL);
    if (start->config->settings.http_listen != NULL)
        meters_start();
    registry_configure(start->config);
    if (start->options.takeover && !(takeover_begin() && control_point_at(getpid(), LEVEL_FATAL)))
        return false;
    workers_resume();
    reserve_fill();
    proxy_start();
    periodic_start();
    web_start();
    takeover_offer(&process_hooks);
    return true;
}

static void announce(const struct start *start)
{
    log_write(
        LEVEL_LOG, "process up: " VERSION_TEXT ", libuv %s (epoll), adns: c-ares %s, tls: %s, workers: %d",
        uv_version_string(), ares_version(NULL), OpenSSL_version(OPENSSL_VERSION), configured()->workers);
    service_notify("READY=1");
    if (start->options.daemon && !stays_with_manager(start->options))
        daemon_leave_standard_streams();
    if (start->options.daemon) {
        log_flush();
        daemon_report_ready();
    }
}

static void prepare_process(struct control_options options)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    log_hold();
    /* Whoever starts a daemon is told only why it does not come up. */
    bool is_brief = options.daemon && !stays_with_manager(options);
    log_use_stderr(options.quiet ? LEVEL_NONE : is_brief ? LEVEL_ERROR : LEVEL_NOISE);
    remember_options(options);
    daemon_fill_standard_streams();
}

static bool reject_configuration(const struct config_diagnostics *diagnostics, struct control_options options)
{
    /* Init scripts discard standard error. A logfile that root made would stop the next start. */
    const struct config_settings *settings = diagnostics->rejected ? &diagnostics->rejected->settings : NULL;
    if (settings != NULL && (geteuid() != 0 || options.user != NULL || settings->user != NULL))
        become_user_and_open_log(settings, options);
    log_diagnostics(diagnostics);
    return fail("cannot load config file", "");
}

bool control_start(struct config *config, struct control_options options,
                   struct config_diagnostics *diagnostics)
{
    struct start start = {.config = config, .options = options, .passed_sockets = service_count_sockets()};
    prepare_process(options);
    with_options(config);
    bool usable = config ? read_files(&start, diagnostics) : reject_configuration(diagnostics, options);
    config_diagnostics_free(diagnostics);
    if (!usable || !make_way(&start) || !claim_sockets_and_pidfile(&start)) {
        config_release(config);
        return false;
    }
    if (!serve(&start))
        return false;
    announce(&start);
    return true;
}
