/* What SHOW shows. None of it halts the workers: what they share is read under its lock, and what is their
 * own is read by themselves, in slices between their other work. Only the control thread frees a database,
 * user or pool, so pointers to those stay good throughout a command. */
#pragma once

#include "console/console.h"
#include "proxy/server.h"

struct topic {
    const char *name;
    const char *columns;
    void (*write)(struct table *table);
    const char *constant; /* in place of `write`: a setting that drivers ask for, and SET ignores */
    bool for_admins;
};

/* Each file of topics has a table, which ends with an empty row. */
extern const struct topic pool_topics[], connection_topics[], stats_topics[], process_topics[], host_topics[],
    holder_topics[], statement_topics[], rule_topics[], cache_topics[], sizing_topics[];
/* NULL if there is none by that name. */
const struct topic *topic_named(const char *name);
/* Appends the lines of SHOW HELP. */
void topics_describe(struct buffer *usage);

#define EXPLANATION_COLUMNS "shared reason verdict effects"
/* The workers must be halted. */
void show_explanation(struct table *table, struct database *database, const char *sql);

/* Databases, users or pools, in order of name. The caller frees the rows. */
struct listing {
    struct listed {
        const char *name;
        const char *second_name; /* a pool's user */
        void *item;              /* NULL for the console's, and for a user who is not in use */
    } * rows;
    size_t count;
};

struct listing list_databases(void);
struct listing list_pools(void);
struct listing list_users(void);
/* The number of the row, or `count` if there is none. Only pools have a second name other than "". */
size_t listing_find(struct listing listing, const char *name, const char *second_name);

/* These call `look` for one item at a time, on the thread that owns it. A connection that comes, goes or
 * changes its worker in the meantime may be missed, and in the last case seen twice. */

void survey_clients(void (*look)(void *context, const struct client *client), void *context);
void survey_servers(void (*look)(void *context, const struct server *server), void *context);
void survey_accounts(void (*look)(void *context, const struct account *account), void *context);
/* Each lane of the listed pools. */
void survey_lanes(struct listing pools, void (*look)(void *context, size_t row, const struct lane *lane),
                  void *context);

/* PgBouncer's states of a server connection. */
enum shown_state {
    SHOWN_ACTIVE,
    SHOWN_IDLE,
    SHOWN_USED,
    SHOWN_TESTED,
    SHOWN_NEW,
    SHOWN_CANCELED,
    SHOWN_STATES,
};

/* What a seat's state comes to, and what it does once the connection's own details count. */
enum shown_state seat_shown_state(enum seat_state state);
enum shown_state server_shown_state(const struct server *server);
