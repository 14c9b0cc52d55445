/* What the trials have shown, in plain words. */
#include "admin/check.h"

#include <signal.h>
#include <stdlib.h>

#include "check_limits.h"
#include "check_trial.h"
#include "control/daemon.h"

static void tell_of_site(struct findings *findings, const struct trial *trial)
{
    static const struct {
        const char *problem;
        const char *remedy;
    } words[] = {
        [TRIAL_NO_ADDRESS] = {"DNS has no address for it", "Correct the host's name, or DNS (resolv_conf)."},
        [TRIAL_UNREACHABLE] = {"cannot connect",
                               "Check that PostgreSQL runs there, and its port and listen_addresses or "
                               "unix_socket_directories."},
        [TRIAL_SILENT] =
            {"cannot connect",
             "Check the address, and for a firewall that drops packets or an overloaded server."},
        [TRIAL_TLS_FAILED] =
            {"TLS fails",
             "The server needs ssl = on, and under server_tls_sslmode = verify-ca or verify-full "
             "a certificate from server_tls_ca_file that names this host."},
    };
    finding(findings, FINDING_ERROR, words[trial->outcome].remedy, "%s: %s: %s: %s", trial->entry->name,
            trial->site->label, words[trial->outcome].problem, trial->reason);
}

static const char *remedy_for_refusal(const struct trial *trial)
{
    static const char *const remedies[][2] = {
        {"28P01", "Correct the password in auth_file or in the entry, or create the role."},
        {"28000", "Create the role with LOGIN, and admit it from this host in the server's pg_hba.conf."},
        {"3D000", "Correct dbname (for the monitor, monitor_dbname), or create the database."},
        {"42501", "Grant the role CONNECT on the database."},
        {"53300", "Free connections on the server, or raise the limit."},
        {"57P03", "Try again once the server has started; a standby needs hot_standby = on."},
        {"", "Check the method in the server's pg_hba.conf, and server_channel_binding."},
    };
    for (size_t i = 0; i < COUNT_OF(remedies); i++) {
        if (strcmp(trial->sqlstate, remedies[i][0]) == 0)
            return remedies[i][1];
    }
    return "The server's log may tell more.";
}

struct telling {
    enum severity severity;
    const char *what;
    const char *reason;
    const char *remedy;
};

static struct telling telling_for_missing_password(const struct trial *trial)
{
    enum secret_kind kind = secret_kind(trial->secret);
    if (kind == SECRET_MD5)
        return (struct telling){FINDING_NOTE, "not tried", "libpq cannot log in with an MD5 secret"};
    if (trial->purpose == AS_LISTED_USER)
        return (struct telling){FINDING_NOTE, "not tried", "it takes the password that a client brings"};
    if (kind == SECRET_SCRAM)
        return (struct telling){FINDING_WARNING, "may fail",
                                "a SCRAM secret opens the server only once a client has logged in with it",
                                "Give this user's password in plain text, in auth_file or in the entry."};
    return (struct telling){FINDING_ERROR, "fails", "the server wants a password, and none is configured",
                            trial->purpose == AS_MONITOR ? "Set monitor_password in the entry."
                                                         : "Add it to auth_file or to the entry."};
}

/* auth_file may have users who are not meant for this entry, so their refusals count fully only if
 * nobody gets in. */
static struct telling telling_for(const struct trial *trial, bool serves_somebody)
{
    bool is_about_user = trial->outcome == TRIAL_NEEDS_PASSWORD || strncmp(trial->sqlstate, "28", 2) == 0;
    if (trial->purpose == AS_ANYBODY && (is_about_user || trial->outcome == TRIAL_PASSED))
        return (struct telling){FINDING_NOTE, "not tried", "the server answers, but no user is known"};
    switch (trial->outcome) {
    case TRIAL_PASSED:
        return (struct telling){FINDING_OK, trial->auth_query ? "and auth_query work" : "works"};
    case TRIAL_NEEDS_PASSWORD:
        return telling_for_missing_password(trial);
    case TRIAL_AUTH_QUERY_FAILED:
        return (struct telling){FINDING_ERROR, "works, but auth_query fails", trial->reason,
                                "It must give a name and a secret for the name in $1. To read pg_authid, an "
                                "ordinary role needs a SECURITY DEFINER function."};
    default:
        return (struct telling){trial->purpose == AS_LISTED_USER && serves_somebody ? FINDING_WARNING
                                                                                    : FINDING_ERROR,
                                "fails", trial->reason, remedy_for_refusal(trial)};
    }
}

static void tell_of_login(struct findings *findings, const struct trial *trial, bool serves_somebody)
{
    static const char *const kinds[] = {[AS_FORCED_USER] = " as ",
                                        [AS_LISTED_USER] = " as ",
                                        [AS_ANYBODY] = "",
                                        [AS_AUTH_USER] = " as auth_user ",
                                        [AS_MONITOR] = " as monitor_user "};
    struct telling telling = telling_for(trial, serves_somebody);
    bool has_code = telling.reason == trial->reason && trial->sqlstate[0] != '\0';
    char code[sizeof " (00000)"];
    snprintf(code, sizeof code, " (%s)", trial->sqlstate);
    finding(findings, telling.severity, telling.remedy, "%s: %s: login%s%s %s%s%s%s", trial->entry->name,
            trial->site->label, kinds[trial->purpose], trial->purpose == AS_ANYBODY ? "" : trial->user,
            telling.what, telling.reason ? ": " : "", telling.reason ? telling.reason : "",
            has_code ? code : "");
}

static void tell_of_roles(struct findings *findings, const struct trial *first, const struct trial *end)
{
    size_t primaries = 0, answers = 0, members = first->entry->members.count;
    for (const struct trial *trial = first; trial < end; trial++) {
        if (trial->purpose == AS_MONITOR && trial->facts.identity[0] != '\0') {
            answers++;
            primaries += !trial->facts.is_standby;
        }
    }
    if (members > 0 && primaries > 1)
        finding(findings, FINDING_ERROR,
                "List one primary and its replicas; stop or rejoin a former primary.",
                "%s: %zu hosts of the cluster are primaries", first->entry->name, primaries);
    else if (members > 0 && primaries == 0 && answers == members)
        finding(findings, FINDING_ERROR, "Add the primary to the list, or promote a replica.",
                "%s: the cluster has no primary", first->entry->name);
}

static void tell_of_entry(struct findings *findings, const struct trial *first, const struct trial *end)
{
    bool serves_somebody = false;
    for (const struct trial *trial = first; trial < end; trial++)
        serves_somebody |= trial->purpose == AS_LISTED_USER &&
                           (trial->outcome == TRIAL_PASSED || trial->outcome == TRIAL_NEEDS_PASSWORD);
    for (const struct trial *trial = first; trial < end; trial++) {
        const struct trial *earlier = first;
        while (earlier->site != trial->site)
            earlier++;
        if (trial->outcome >= TRIAL_NEEDS_PASSWORD)
            tell_of_login(findings, trial, serves_somebody);
        else if (trial->outcome != TRIAL_SKIPPED)
            tell_of_site(findings, trial);
        else if (earlier == trial)
            finding(findings, FINDING_ERROR, NULL, "%s: %s: fails as for %s", trial->entry->name,
                    trial->site->label, trial->site->first->entry->name);
    }
    tell_of_roles(findings, first, end);
}

static void check_auth_dbname(struct findings *findings, const struct config *config,
                              const struct config_database *entry)
{
    struct auth_source source = config_auth_source(config, entry);
    if (source.user != NULL && source.dbname != NULL && config->fallback == NULL &&
        config_database(config, source.dbname) == NULL)
        finding(findings, FINDING_ERROR, "Add it to [databases].", "%s: auth_dbname %s is no database entry",
                entry->name, source.dbname);
}

enum check_result check_connections(const struct config *config, const char *user)
{
    /* Peer authentication and a socket's permissions depend on who asks. */
    user = user ? user : config->settings.user;
    if (user != NULL && !daemon_become_user(user))
        return CHECK_FAILED;
    signal(SIGPIPE, SIG_IGN);
    struct trials trials = trials_plan(config);
    trials_run(&trials);

    struct findings findings = {0};
    for (size_t first = 0, end = 0; first < trials.count; first = end) {
        while (end < trials.count && trials.items[end].entry == trials.items[first].entry)
            end++;
        tell_of_entry(&findings, &trials.items[first], &trials.items[end]);
        check_auth_dbname(&findings, config, trials.items[first].entry);
    }
    if (trials.omits_users)
        finding(&findings, FINDING_NOTE, NULL, "only the first %d users were tried for each entry",
                MAX_TRIED_USERS);
    check_limits(&findings, &trials);
    trials_free(&trials);
    return findings_sum_up(&findings);
}
