/* What a client's statements may do, remembered by fingerprint and trusted as far as the catalog is. */
#pragma once

#include "exchange.h"

#define SETS_FOR_SESSION (SQL_SETS_NAMED | SQL_SETS_CUSTOM | SQL_SETS_ANY)

/* What this worker has seen of one fingerprint in one database. A slot may be reused at any look-up. */
struct history {
    struct hash128 key;
    uint64_t first_run_at;
    uint32_t effects;
    uint32_t catalog_serial;
    uint32_t last_used;
    struct standing standing;
    uint8_t configuration; /* under which it got that */
    bool refused_by_replica;
    uint8_t vain_holds;   /* times that its client kept the server for a lastval() that never came */
    bool asked_for_value; /* lastval() or currval() has followed it */
};

struct judgement {
    uint32_t effects;  /* what must be assumed */
    uint32_t expected; /* what the latest catalog says, trusted or not */
    bool trusted;
    struct history *history;
};

struct judgement judge(struct client *client, struct bytes text, const struct sql_shape *shape);
/* With its lists, which are empty unless the effects include SQL_TEXT_MATTERS. */
void judge_thoroughly(const struct client *client, struct bytes text, struct sql_verdict *verdict);

/* What a worker has on a statement from a client in UTF-8, or NULL. Only while the workers are halted. */
const struct history *history_on(unsigned worker, const struct trust *trust, struct sql_dialect dialect,
                                 struct hash128 fingerprint);
uint32_t history_slot(const struct history *history);
/* NULL for slot 0. */
struct history *history_at(uint32_t slot);
