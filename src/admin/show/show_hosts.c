/* SHOW HOSTS. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "show.h"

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
