/* Whether a request may be answered from the cache, and answering it. */
#include <sys/param.h>

#include "cache/store.h"
#include "cache/terms.h"
#include "caching.h"
#include "pool/meter.h"
#include "query/idle.h"
#include "query/request.h"
#include "query/usage.h"
#include "routing/route.h"
#include "util/reserve.h"
#include "wire/writer.h"

/* How long after a fetch its waiters wait for the catalog to vouch for the statement. */
#define PROOF_PATIENCE MILLISECONDS(500)

enum {
    MAX_WAITS = 3, /* for fetches that were abandoned one after another */
};

_Static_assert(2 * CONFIG_MAX_CACHE_TAGS + SQL_MAX_TABLES + 2 <= MAX_SET_SLOTS,
               "a read's slots fit in a set");

/* Answering */

/* NULL while the name is only the client's word, as an account is never freed. */
static struct cache_account *account_of(struct database *database)
{
    if (database->cache_account == NULL && (database->trust.serial != 0 || !database_is_automatic(database)))
        database->cache_account = cache_account_named(database->name, worker_count);
    return database->cache_account;
}

static void count(const struct client *client, enum cache_outcome outcome)
{
    static const enum counter counters[CACHE_OUTCOMES] = {
        [CACHE_HIT] = COUNT_CACHE_HITS,
        [CACHE_STALE_HIT] = COUNT_CACHE_STALE_HITS,
        [CACHE_SHARED_HIT] = COUNT_CACHE_SHARED_HITS,
        [CACHE_MISS] = COUNT_CACHE_MISSES,
        [CACHE_UNCACHEABLE] = COUNT_CACHE_UNCACHEABLE,
    };
    meter_count(client->lane, counters[outcome]);
    struct cache_account *account = account_of(client_database(client));
    if (account != NULL)
        cache_account_count(account, worker_index, outcome);
}

static enum cache_course pass_on(const struct client *client, enum cache_outcome outcome)
{
    count(client, outcome);
    return GOES_TO_SERVER;
}

static enum cache_course answer_with(struct client *client, const struct cache_result *result,
                                     enum cache_outcome outcome)
{
    const struct request *request = &client->exchange->request;
    client->lane = pool_lane(client_home(client));
    count(client, outcome);
    usage_count_request(client);
    client->lane->stats.of[STAT_SENT] += result->reply.size;
    stream_write(&client->stream, result->reply);
    if (request->types[0] == 'Q' || request->types[0] == 'P')
        request_update_unnamed(client, request->types[0] == 'P');
    route_note_seen(client, result->settled_at);
    idle_discard_request(client);
    return IS_ANSWERED;
}

/* Waiting */

/* After that it queues for a server, in the place that it came at, where these limits fail it as usual. */
static uint64_t wait_deadline(const struct client *client)
{
    const struct pool *pool = client->lane->pool;
    uint64_t limit = MIN(pool->wait_timeout ? pool->wait_timeout : UINT64_MAX,
                         pool->limits.query_timeout ? pool->limits.query_timeout : UINT64_MAX);
    return client->exchange->waiter.since + MIN(limit, SECONDS(24 * 3600));
}

void caching_resume(struct client *client)
{
    const struct cache_result *awaited = client->exchange->caching.awaited;
    enum result_state state = awaited->state;
    uint64_t until = wait_deadline(client);
    bool lacks_proof = state == RESULT_FILLED && awaited->unproven_at != 0 &&
                       awaited->unproven_at >= client_database(client)->trust.verified_at;
    if (lacks_proof)
        until = MIN(until, awaited->settled_at + PROOF_PATIENCE);
    if ((state == RESULT_PENDING || lacks_proof) && worker_now() < until) {
        route_wait_until(client, until);
        return;
    }
    request_examine(client);
    if (!route_request(client))
        client_proceed(client);
}

/* Deciding */

static bool is_lone_read(const struct client *client)
{
    const struct exchange *exchange = client->exchange;
    const struct request *request = &exchange->request;
    return exchange->begin == BEGIN_NONE && (request->is_single || request_binds_unnamed(request)) &&
           sql_is_read(request->expected) && !(request->expected & SQL_TEXT_MATTERS);
}

/* When the catalog was verified, or 0 if nothing can be given out until it is verified again. */
static uint64_t catalog_as_of(const struct client *client, const struct history *history)
{
    struct database *database = client_database(client);
    uint64_t doubted_at = slot_stamped_at(slot_of_realm(database->target_hash, REALM_DOUBT));
    uint64_t redefined_at = writes_redefined_at(database), verified_at = database->trust.verified_at;
    doubted_at = MAX(doubted_at, redefined_at);
    if (verified_at > doubted_at && database->trust.serial == history->catalog_serial)
        return verified_at;
    /* This asks for a probe. */
    trust_covers(&database->trust, verified_at, doubted_at, worker_now());
    return 0;
}

static void add_dependencies(struct slot_set *slots, uint32_t realm, const struct sql_tables *tables)
{
    slot_set_add(slots, SLOT_EVERYTHING);
    slot_set_add(slots, slot_of_realm(realm, REALM_WHOLE));
    if (tables->has_more)
        slot_set_add(slots, slot_of_realm(realm, REALM_ANY_TABLE));
    for (uint32_t i = 0; i < tables->count && !tables->has_more; i++)
        slot_set_add(slots, slot_of_table(realm, tables->ids[i]));
}

static enum cache_course ask(struct client *client, const struct cache_question *question)
{
    struct caching *caching = &client->exchange->caching;
    struct cache_answer answer = cache_ask(question);
    if (answer.awaited != NULL) {
        caching->awaited = answer.awaited;
        caching->waits++;
        route_wait_until(client, wait_deadline(client));
        return AWAITS_FETCH;
    }
    if (answer.result == NULL) {
        caching->fetch = answer.fetch;
        return pass_on(client, CACHE_MISS);
    }
    if (answer.fetch != NULL)
        fetch_in_background(client, answer.fetch);
    answer_with(client, answer.result,
                caching->waits > 0 ? CACHE_SHARED_HIT
                : answer.is_stale  ? CACHE_STALE_HIT
                                   : CACHE_HIT);
    cache_result_unref(answer.result);
    return IS_ANSWERED;
}

/* `awaited` is the fetch that it has waited for, if any. */
static enum cache_course look_up(struct client *client, struct bytes text, struct cache_terms terms,
                                 struct slot_set *slots, const struct cache_result *awaited)
{
    const struct request *request = &client->exchange->request;
    struct database *database = client_database(client);
    const struct history *history = request_history(request);
    const struct sql_footprint *footprint = history ? footprint_of(client, text, history) : NULL;
    if (footprint != NULL && (footprint->traits & SQL_UNSTEADY))
        return pass_on(client, CACHE_UNCACHEABLE);
    /* The writes of another process leave no trace. */
    if (!writes_track_everywhere() || footprint == NULL || registry.is_leasing || registry.has_predecessor ||
        database_closed_since(database) != 0)
        return pass_on(client, CACHE_MISS);
    add_dependencies(slots, database->target_hash, &footprint->read);
    uint64_t changed_at = slots_changed_at(slots->slots, slots->count), alone_since = registry.alone_since;
    uint64_t verified_at = catalog_as_of(client, history);
    if (verified_at == 0)
        return pass_on(client, CACHE_MISS);

    struct cache_question question = {
        .account = account_of(database),
        .slots = slots,
        .changed_at = MAX(changed_at, alone_since),
        .proven_until = request->effects == request->expected ? UINT64_MAX : verified_at,
        .now = worker_now(),
        .ttl = terms.ttl,
        .swr = terms.swr,
        .limit = configured()->cache_size,
        .may_wait = awaited == NULL ||
                    (awaited->state == RESULT_ABANDONED && client->exchange->caching.waits < MAX_WAITS),
        .may_refresh = terms.swr > 0 && fetch_fits_in_background(),
    };
    if (awaited != NULL && awaited->state == RESULT_FILLED && awaited->as_of >= awaited->asked_at &&
        awaited->unproven_at < question.proven_until)
        return answer_with(client, awaited, CACHE_SHARED_HIT);
    struct buffer key = {0};
    bool has_key = caching_put_key(&key, client, question.account);
    question.key = buffer_bytes(&key);
    enum cache_course course = has_key ? ask(client, &question) : pass_on(client, CACHE_UNCACHEABLE);
    buffer_free(&key);
    return course;
}

static void tell_problem(struct client *client, const char *problem)
{
    put_error(client_output(client), "NOTICE",
              &(struct error){.code = SQLSTATE_INVALID_PARAMETER_VALUE,
                              .message = "invalid cache hint, so the statement runs uncached",
                              .detail = problem});
}

enum cache_course caching_consider(struct client *client, const struct config_rule *rule, struct bytes text)
{
    struct exchange *exchange = client->exchange;
    if (exchange->caching.fetch != NULL)
        return GOES_TO_SERVER;
    struct cache_result *awaited = exchange->caching.awaited;
    exchange->caching.awaited = NULL;
    struct slot_set slots;
    slots.count = slots.held = 0;
    struct cache_terms terms = cache_terms_of(
        rule, exchange->request.has_comment ? sql_hint(text, client->dialect) : bytes_of(""), &slots);
    enum cache_course course = GOES_TO_SERVER;
    if (terms.problem != NULL)
        tell_problem(client, terms.problem);
    else if (terms.ttl > 0 && configured()->cache_size > 0 && !memory_is_short())
        course = client->mode != POOL_SESSION && is_lone_read(client)
                     ? look_up(client, text, terms, &slots, awaited)
                     : pass_on(client, CACHE_UNCACHEABLE);
    cache_result_unref(awaited);
    return course;
}

void caching_end(struct client *client)
{
    struct caching *caching = &client->exchange->caching;
    cache_result_unref(caching->awaited);
    if (caching->fetch != NULL)
        fetch_end(client, false);
    writes_end(client, false);
}

void caching_sweep(uint64_t now)
{
    orphans_sweep(now);
    cache_sweep(now, configured()->cache_size);
}
