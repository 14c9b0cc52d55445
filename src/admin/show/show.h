/* The topics of SHOW, for the console and the web page. None of them halts the workers. */

#include "survey/survey.h"
#include "table.h"
#pragma once

struct topic {
    const char *name;
    const char *columns;
    void (*write)(struct table *table);
    const char *constant; /* in place of `write`: a setting that drivers ask for, and SET ignores */
    bool for_admins;
};

/* Each file of topics has a table, which ends with an empty row and is listed in show.c. */
extern const struct topic pool_topics[], connection_topics[], stats_topics[], process_topics[], host_topics[],
    holder_topics[], statement_topics[], rule_topics[], cache_topics[], sizing_topics[];
/* NULL if there is none by that name. */
const struct topic *topic_named(const char *name);
/* Appends the lines of SHOW HELP. */
void topics_describe(struct buffer *usage);

#define EXPLANATION_COLUMNS "shared reason verdict effects"
/* The workers must be halted. */
void show_explanation(struct table *table, struct database *database, const char *sql);
