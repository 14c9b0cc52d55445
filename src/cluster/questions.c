#include "questions.h"

#include <stdlib.h>

#include "util/alloc.h"

/* A primary's position is that of insertion, as a commit under synchronous_commit = off is acknowledged
 * before it is written. A standby's control file learns of a new timeline as late as its next restartpoint;
 * its WAL receiver knows at once, but tells only members of pg_monitor. */
const char introduction_query[] =
    "PREPARE " STATUS_STATEMENT " AS SELECT standby::int,"
    " CASE WHEN standby THEN greatest((pg_control_checkpoint()).timeline_id,"
    "   (pg_control_recovery()).min_recovery_end_timeline, (pg_stat_get_wal_receiver()).received_tli)"
    "  ELSE ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int END,"
    " CASE WHEN standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END - '0/0',"
    " CASE WHEN NOT standby THEN pg_current_wal_flush_lsn() - '0/0' END,"
    " (date_part('epoch', CASE WHEN standby THEN pg_last_xact_replay_timestamp() ELSE clock_timestamp() END)"
    "   * 1000000)::int8"
    " FROM pg_is_in_recovery() standby;"
    "SELECT (pg_control_system()).system_identifier, max_data_alignment, wal_block_size, "
    "bytes_per_wal_segment,"
    " current_setting('max_connections'), pg_has_role('pg_read_all_stats', 'USAGE')::int"
    " FROM pg_control_init()";

/* It commits a transaction that has an ID and no changes. */
const char flush_query[] = "SELECT txid_current() WHERE NOT pg_is_in_recovery()";

static bool is_one_row(const PGresult *result, int columns)
{
    return PQntuples(result) == 1 && PQnfields(result) == columns;
}

/* 0 for NULL. */
static uint64_t number_at(const PGresult *result, int column)
{
    return strtoull(PQgetvalue(result, 0, column), NULL, 10);
}

bool read_introduction(const PGresult *result, struct introduction *introduction)
{
    if (!is_one_row(result, 6))
        return false;
    struct wal_layout layout = {(uint32_t)number_at(result, 1), (uint32_t)number_at(result, 2),
                                (uint32_t)number_at(result, 3)};
    *introduction = (struct introduction){
        .system = number_at(result, 0),
        .layout = layout,
        .max_connections = (int)number_at(result, 4),
        .sees_receiver = number_at(result, 5) != 0,
    };
    return layout.alignment != 0 && layout.page_size != 0 && layout.segment_size != 0;
}

bool read_status(const PGresult *result, struct wal_layout layout, bool *is_standby, struct reading *reading)
{
    if (!is_one_row(result, 5))
        return false;
    *is_standby = number_at(result, 0) != 0;
    reading->timeline = (uint32_t)number_at(result, 1);
    reading->position = *is_standby ? number_at(result, 2) : wal_record_end(layout, number_at(result, 2));
    reading->flushed = number_at(result, 3);
    reading->clock = number_at(result, 4);
    return true;
}

/* Only the monitor's own role counts, or any client could claim the budget by its application_name. */
char *census_query(struct claim own)
{
    char text[CLAIM_TEXT_SIZE];
    claim_format(own, text);
    return xasprintf("SET application_name = '%s';"
                     "SELECT application_name FROM pg_stat_activity"
                     " WHERE usename = session_user AND application_name LIKE '" CLAIM_PREFIX " %%'",
                     text);
}

bool read_census(const PGresult *result, struct claim **claims, size_t *count)
{
    if (PQnfields(result) != 1)
        return false;
    *claims = xcalloc((size_t)PQntuples(result) + 1, sizeof **claims);
    *count = 0;
    for (int row = 0; row < PQntuples(result); row++)
        *count += claim_parse(PQgetvalue(result, row, 0), &(*claims)[*count]);
    return true;
}
