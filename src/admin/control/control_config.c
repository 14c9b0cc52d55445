/* Applying a configuration to the running process. All that can fail comes before the commit. */
#include "control_config.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "auth/keyring.h"
#include "daemon.h"
#include "http/web.h"
#include "net/listener.h"
#include "net/lookup.h"
#include "net/tls.h"
#include "net/worker.h"
#include "takeover/takeover.h"

static struct control_options options;
/* The running configuration with TLS values from SET that are not usable yet, as a certificate is without
 * its key. Only the next SET sees them, so the running configuration always describes the installed TLS. */
static const struct config *draft;

void remember_options(struct control_options given)
{
    options = given;
    log_set_verbose(options.verbose);
}

struct config *with_options(struct config *config)
{
    if (config != NULL && !config->settings.has.verbose)
        config->settings.verbose = options.verbose;
    return config;
}

void log_diagnostics(const struct config_diagnostics *diagnostics)
{
    for (size_t i = 0; i < diagnostics->count; i++)
        log_write(diagnostics->items[i].level, "%s", diagnostics->items[i].text);
}

char *open_logfile(const struct config_settings *settings)
{
    int file = settings->logfile ? log_open_file(settings->logfile) : -1;
    if (settings->logfile != NULL && file < 0)
        return xasprintf("Cannot open logfile: '%s': %s", settings->logfile, strerror(errno));
    log_use_file(file);
    return NULL;
}

void apply_log_settings(const struct config_settings *settings)
{
    log_set_verbose(settings->has.verbose ? settings->verbose : options.verbose);
    log_use_json(settings->log_format == LOG_AS_JSON);
    const char *ident = settings->syslog_ident ? settings->syslog_ident : "pgbouncer";
    if (!log_use_syslog(settings->syslog ? ident : NULL, settings->syslog_facility))
        log_write(
            LEVEL_WARNING,
            "syslog_facility \"%s\" is not auth, authpriv, daemon, user or local0 to local7: using daemon",
            settings->syslog_facility);
}

/* Logs and empties the list. Returns its first error, or NULL. */
static char *report(struct config_diagnostics *diagnostics)
{
    char *problem = NULL;
    for (size_t i = 0; problem == NULL && i < diagnostics->count; i++) {
        if (diagnostics->items[i].level == LEVEL_ERROR)
            problem = xstrdup(diagnostics->items[i].text);
    }
    log_diagnostics(diagnostics);
    config_diagnostics_free(diagnostics);
    return problem;
}

/* Takes over both. A NULL `tls` keeps the installed setup, so `next` must have the same TLS settings. */
static void commit(const struct config *next, struct tls_setup *tls)
{
    apply_log_settings(&next->settings);
    daemon_review_restrictions(registry.config, next);
    lookups_configure(&next->settings);
    /* Freeing a large snapshot should not prolong the halt. */
    const struct config *before = config_retain(registry.config);
    workers_halt(NULL);
    if (tls != NULL)
        tls_install(tls);
    registry_configure(next);
    listeners_retune(&next->settings);
    workers_resume();
    web_note_reload();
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
    /* The log may just have been rotated, and that must not depend on the files being right. */
    free(open_logfile(configured()));
    takeover_pass_on(ORDER_RELOAD, NULL);
    const char *path = configured()->conffile;
    struct config_diagnostics diagnostics = {0};
    const struct config *next =
        path ? with_options(config_load(path, registry.config, AUTH_FILE_REQUIRED, &diagnostics))
             : config_retain(config_as_loaded(registry.config));
    char *problem = report(&diagnostics);
    struct tls_setup *tls = next ? reload_tls(next, &problem) : NULL;
    if (tls != NULL && (problem = open_logfile(&next->settings)) != NULL)
        log_write(LEVEL_ERROR, "%s", problem);
    if (tls == NULL || problem != NULL) {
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
    *problem = report(&diagnostics);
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
    if (next == NULL)
        return problem;
    const struct config *next_draft = draft ? derive(draft, name, value, &problem) : NULL;
    if (problem == NULL && strcasecmp(name, "logfile") == 0)
        problem = open_logfile(&next->settings);
    if (problem != NULL) {
        config_release(next);
        config_release(next_draft);
        return problem;
    }
    replace_draft(next_draft);
    commit(next, NULL);
    return NULL;
}
