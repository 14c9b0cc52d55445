/* SHOW HOSTS, DRAIN and RESTORE. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "show/show.h"

static void cell_number_if(struct table *table, bool is_known, long long number)
{
    if (is_known)
        cell_number(table, number);
    else
        cell_text(table, NULL);
}

static void write_host(struct table *table, const struct database *database, const struct host *host)
{
    struct host_report report = cluster_report(database->cluster, host);
    char position[24], lag[32];
    snprintf(position, sizeof position, "%" PRIX32 "/%" PRIX32, (uint32_t)(report.position >> 32),
             (uint32_t)report.position);
    snprintf(lag, sizeof lag, "%.3f", (double)report.lag_time / (double)SECONDS(1));
    cell_text(table, database->name);
    cell_text(table, host->name);
    cell_number(table, host->port);
    cell_text(table, host_role_name(host->role));
    cell_number_if(table, report.timeline != 0, report.timeline);
    cell_text(table, report.position != 0 ? position : NULL);
    cell_number_if(table, report.has_lag, (long long)report.lag_bytes);
    cell_text(table, report.has_lag ? lag : NULL);
    cell_number(table, host->weight);
    cell_number(table, host->is_drained && database->cluster->follows_roles);
    cell_number(table, host->connections);
    cell_number(table, host->load);
    cell_number_if(table, host->allowance != INT_MAX, host->allowance);
    cell_number_if(table, report.instances != 0, report.instances);
    cell_text(table, report.error[0] != '\0' ? report.error : NULL);
}

static void show_hosts(struct table *table)
{
    struct listing databases = list_databases();
    for (size_t row = 0; row < databases.count; row++) {
        const struct database *database = databases.rows[row].item;
        const struct cluster *cluster = database ? database->cluster : NULL;
        for (size_t i = 0; cluster != NULL && i < cluster->host_count; i++)
            write_host(table, database, &cluster->hosts[i]);
    }
    free(databases.rows);
}

const struct topic host_topics[] = {
    {"HOSTS",
     "database host port:i role timeline:q position lag_bytes:q lag_seconds weight:i drained:i connections:i "
     "load:i allowance:i instances:i last_error",
     show_hosts},
    {0},
};

struct selection {
    const char *label; /* NAME, NAME:PORT or [NAME]:PORT */
    bool drains;
    bool is_found;
};

static bool is_labelled(const char *name, int port, const char *label)
{
    char *with_port = xasprintf(strchr(name, ':') && !host_is_unix(name) ? "[%s]:%d" : "%s:%d", name, port);
    bool matches = strcmp(label, name) == 0 || strcmp(label, with_port) == 0;
    free(with_port);
    return matches;
}

static void apply_to_members(struct selection *selection, const struct config_database *entry)
{
    for (size_t i = 0; entry != NULL && i < entry->members.count; i++) {
        const struct cluster_member *member = &entry->members.items[i];
        if (is_labelled(member->name, member->port, selection->label)) {
            clusters_set_drained(member->name, member->port, selection->drains);
            selection->is_found = true;
        }
    }
}

/* A reload may have taken a drained host out of its cluster. */
static void restore_if_labelled(void *context, const char *name, int port)
{
    struct selection *selection = context;
    if (is_labelled(name, port, selection->label)) {
        clusters_set_drained(name, port, false);
        selection->is_found = true;
    }
}

static enum outcome run_drain_or_restore(struct session *session)
{
    const struct request *request = &session->request;
    const struct config *config = registry.config;
    struct selection selection = {request->value, strcmp(request->command->name, "DRAIN") == 0};
    if (selection.label[0] == '\0')
        return session_error(session, "a host is required");
    apply_to_members(&selection, config->fallback);
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;)
        apply_to_members(&selection, entry);
    if (!selection.drains)
        clusters_each_drained(restore_if_labelled, &selection);
    if (!selection.is_found)
        return session_error(session, "no such host in any cluster: %s", selection.label);
    log_write(LEVEL_LOG, "%s '%s' command issued", request->command->name, selection.label);
    return COMMAND_DONE;
}

const struct command host_commands[] = {
    {"DRAIN", "DRAIN <host>[:<port>]", TAKES_HOST, run_drain_or_restore},
    {"RESTORE", "RESTORE <host>[:<port>]", TAKES_HOST, run_drain_or_restore},
    {0},
};
