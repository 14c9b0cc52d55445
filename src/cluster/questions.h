/* What the monitor asks a host, and how the answers read. All of it works on PostgreSQL 12 and later for a
 * role that may only log in. Each reader returns false if the answer has another form. */
#pragma once

#include <libpq-fe.h>

#include "freshness.h"
#include "share.h"

/* What cannot change while a connection lasts. */
struct introduction {
    uint64_t system;
    struct wal_layout layout;
    int max_connections;
    bool sees_receiver; /* it may read pg_stat_wal_receiver */
};

#define STATUS_STATEMENT "status"

/* Also prepares STATUS_STATEMENT. */
extern const char introduction_query[];
/* Makes the WAL writer flush what has been inserted so far. */
extern const char flush_query[];

bool read_introduction(const PGresult *result, struct introduction *introduction);
/* Leaves `asked_at` as it is. */
bool read_status(const PGresult *result, struct wal_layout layout, bool *is_standby, struct reading *reading);

/* Publishes a claim and then lists all claims. The caller frees the text, and the array. */
char *census_query(struct claim own);
bool read_census(const PGresult *result, struct claim **claims, size_t *count);
