/* How far one database's catalog of risky names can be trusted, and when to ask the server again. A
 * verdict is trusted once a probe that was sent after the statement's first run has agreed, and for two
 * seconds after each probe. Probes run about once a second under traffic. DDL voids all trust before its
 * commit is acknowledged. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "session/readback.h"
#include "sql/catalog.h"

struct trust {
    _Atomic uint64_t verified_at; /* when the last agreeing probe was sent; 0 while void */
    _Atomic uint64_t next_refresh_at;
    _Atomic uint64_t replaced_at; /* a replica that is older may have other definitions */
    _Atomic uint32_t serial;      /* of the catalog, unique in the process; 0 for none */
    _Atomic bool wanted;          /* a statement has gone untrusted, or soon will */
    _Atomic bool refreshing;

    pthread_mutex_t lock;
    struct sql_catalog *catalog; /* the rest under lock */
    struct name_hints hints;
    char *probe;
    uint64_t voided_at;
};

void trust_init(struct trust *trust);
void trust_destroy(struct trust *trust);

/* Whether a catalog verified at that time vouches for a statement first seen at the other. Notes when a
 * refresh is due. */
bool trust_covers(struct trust *trust, uint64_t verified_at, uint64_t first_seen_at, uint64_t now);
/* A new reference, or NULL. */
struct sql_catalog *trust_catalog(struct trust *trust, uint32_t *serial);
/* With a new reference. */
struct name_hints trust_hints(struct trust *trust);
/* The catalog may have changed just now. */
void trust_void(struct trust *trust);

bool trust_refresh_due(struct trust *trust, uint64_t now);
/* If true, the caller must refresh and end with trust_refreshed or trust_refresh_failed. */
bool trust_begin_refresh(struct trust *trust, uint64_t now);
bool trust_probe_agrees(struct trust *trust, const char *probe);
/* Takes over `catalog` and `hints`. */
void trust_replace(struct trust *trust, const char *probe, struct sql_catalog *catalog,
                   struct name_hints hints);
void trust_refreshed(struct trust *trust, uint64_t started_at);
void trust_refresh_failed(struct trust *trust);
