/* The SQL side of a model backend: transactions, settings, tagged statements and the pooler's own. */
#pragma once

#include "ledger.h"
#include "util/buffer.h"

enum engine_setting {
    WORK_MEM,
    APPLICATION,
    READ_ONLY,
    ENGINE_SETTINGS,
};

struct values {
    char of[ENGINE_SETTINGS][VALUE_SIZE]; /* "" is the default */
};

struct engine {
    struct buffer out;   /* held until the backend flushes */
    char status;         /* as in ReadyForQuery */
    bool in_transaction; /* an implicit one too */
    bool read_only;
    bool keeps_snapshot;
    struct row snapshot;
    struct values settings, committed, reported;
    unsigned writes[8];
    unsigned write_count;
    unsigned shared_statements; /* that the backend has prepared */
};

void engine_greet(struct engine *engine);
/* The tag in a client's statement, or 0. */
unsigned engine_tag_of(const char *sql);
void engine_describe(struct engine *engine, const char *sql, bool extended);
/* Takes the snapshot, and returns how long the statement runs. */
uint64_t engine_start(struct engine *engine, unsigned tag);
/* Writes the result of one statement. Returns false if that is an error. */
bool engine_finish(struct engine *engine, const char *sql, unsigned tag);
/* Returns false. */
bool engine_fail(struct engine *engine, const char *code, const char *format, ...) PRINTF_LIKE(3);
/* Commits an implicit transaction, and writes changed settings and ReadyForQuery. */
void engine_ready(struct engine *engine);
