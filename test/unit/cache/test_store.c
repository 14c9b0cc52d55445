#include "../seeded.h"
#include "../testing.h"
#include "cache/store.h"

enum {
    TTL = 1000,
    ROOMY = 1 << 30,
};

/* The store and the slots belong to the process, so time goes on from test to test. */
static uint64_t now = 1;
static struct cache_account *account;

static int start_empty(void **state)
{
    slot_stamp(SLOT_EVERYTHING, now++);
    cache_purge(now);
    account = cache_account_named("shop", 1);
    return account->bytes == 0 && account->entries == 0 ? 0 : -1;
}

static struct cache_answer ask(unsigned key, uint16_t table, uint64_t swr, uint64_t limit)
{
    struct slot_set slots = {2, 0, {SLOT_EVERYTHING, table}};
    return cache_ask(&(struct cache_question){
        .key = {(const char *)&key, sizeof key},
        .account = account,
        .slots = &slots,
        .changed_at = slots_changed_at(slots.slots, slots.count),
        .proven_until = UINT64_MAX,
        .now = now,
        .ttl = TTL,
        .swr = swr,
        .limit = limit,
        .may_wait = true,
        .may_refresh = true,
    });
}

static bool settle(struct cache_result *fetch, enum result_state state, struct bytes reply, uint64_t limit)
{
    return cache_settle(fetch, &(struct cache_settlement){state, reply, fetch->asked_at, now, limit});
}

/* Returns whether it was a hit. */
static bool read_through(unsigned key, uint64_t limit)
{
    static const char row[500];
    struct cache_answer answer = ask(key, slot_of_table(0, 0), 0, limit);
    if (answer.fetch != NULL)
        settle(answer.fetch, RESULT_FILLED, (struct bytes){row, sizeof row}, limit);
    cache_result_unref(answer.result);
    assert_true(account->bytes <= limit);
    return answer.result != NULL;
}

static void one_fetch_serves_those_who_wait(void **state)
{
    uint16_t table = slot_of_table(0, 0);
    struct cache_answer first = ask(1, table, 0, ROOMY), second = ask(1, table, 0, ROOMY);
    assert_ptr_equal(second.awaited, first.fetch);
    assert_true(settle(first.fetch, RESULT_FILLED, BYTES("row"), ROOMY));
    assert_bytes_equal(second.awaited->reply, BYTES("row"));
    cache_result_unref(second.awaited);
}

static void a_stale_result_has_one_refresh_and_goes_if_that_fails(void **state)
{
    uint16_t table = slot_of_table(0, 0);
    settle(ask(1, table, TTL, ROOMY).fetch, RESULT_FILLED, BYTES("old"), ROOMY);
    now += TTL;
    for (enum result_state fate = RESULT_ABANDONED; fate >= RESULT_FAILED; fate--) {
        struct cache_answer first = ask(1, table, TTL, ROOMY), second = ask(1, table, TTL, ROOMY);
        assert_true(first.is_stale && first.fetch != NULL && second.is_stale && second.fetch == NULL);
        settle(first.fetch, fate, BYTES(""), ROOMY);
        cache_result_unref(first.result);
        cache_result_unref(second.result);
    }
    assert_int_equal(account->bytes, 0);
}

static void a_scan_evicts_only_itself(void **state)
{
    const uint64_t limit = 1 << 20;
    const unsigned hot = 1000;
    for (unsigned i = 0; i < 2 * hot; i++)
        assert_int_equal(read_through(i % hot, limit), i >= hot);
    for (unsigned key = hot; key < 50 * hot; key++)
        assert_false(read_through(key, limit));
    for (unsigned key = 0; key < hot; key++)
        assert_true(read_through(key, limit));
}

static void a_new_working_set_displaces_an_old_one(void **state)
{
    const uint64_t limit = 1 << 20;
    unsigned hits = 0;
    for (unsigned key = 0; key < 8000; key++)
        read_through(key / 2, limit);
    for (unsigned round = 0; round < 10; round++) {
        hits = 0;
        for (unsigned key = 10000; key < 10600; key++)
            hits += read_through(key, limit);
    }
    assert_true(hits >= 540);
}

enum {
    TABLES = 3,
    KEYS = 9,
    ACTORS = 8,
};

struct row {
    unsigned key;
    unsigned version;
};

/* Each takes one step at a time: a write holds, commits and releases; a fetch reads and settles. */
struct actor {
    struct slot_set held;
    struct cache_answer answer;
    struct row row; /* a waiter's has the version as of its asking */
    bool has_run;
};

static void check_row(const struct cache_result *result, struct row least)
{
    struct row row;
    memcpy(&row, result->reply.data, sizeof row);
    assert_int_equal(row.key, least.key);
    assert_true(row.version >= least.version);
}

static void go_on(struct actor *actor, unsigned *versions, uint64_t limit, unsigned *stream)
{
    unsigned *version = &versions[actor->row.key % TABLES];
    struct cache_result *awaited = actor->answer.awaited;
    if (awaited != NULL && awaited->state == RESULT_PENDING)
        return;
    if (awaited == NULL && !actor->has_run) {
        *version += actor->held.count > 0;
        actor->row.version = *version;
        actor->has_run = true;
        return;
    }
    if (awaited != NULL && awaited->state == RESULT_FILLED)
        check_row(awaited, actor->row);
    cache_result_unref(awaited);
    slot_set_release(&actor->held, now);
    if (actor->answer.fetch != NULL)
        settle(actor->answer.fetch, one_in(stream, 5) ? RESULT_UNFIT + pick(stream, 3) : RESULT_FILLED,
               (struct bytes){(const char *)&actor->row, sizeof actor->row}, limit);
    *actor = (struct actor){0};
}

static bool is_busy(const struct actor *actor)
{
    return actor->held.count > 0 || actor->answer.fetch != NULL || actor->answer.awaited != NULL;
}

/* Returns whether it had a hit. */
static bool begin(struct actor *actor, const unsigned *versions, uint64_t limit, unsigned *stream)
{
    unsigned key = (unsigned)pick(stream, KEYS);
    uint16_t table = slot_of_table(0, key % TABLES);
    actor->row = (struct row){key, versions[key % TABLES]};
    if (one_in(stream, 30)) {
        slot_set_add(&actor->held, table);
        slot_set_hold(&actor->held);
        return false;
    }
    actor->answer = ask(key, table, TTL, limit);
    struct cache_result *result = actor->answer.result;
    if (result == NULL)
        return false;
    check_row(result, actor->row);
    assert_true(now - result->as_of < (actor->answer.is_stale ? 2 * TTL : TTL));
    cache_result_unref(result);
    return true;
}

static void no_interleaving_gives_an_old_or_foreign_row(void **state)
{
    for (unsigned seed = 1; seed <= 40; seed++) {
        struct actor actors[ACTORS] = {0};
        unsigned stream = seed, versions[TABLES] = {0}, hits = 0;
        uint64_t limit = seed % 2 ? ROOMY : 2000;
        for (unsigned step = 0; step < 5000; step++) {
            struct actor *actor = &PICK(&stream, actors);
            now += one_in(&stream, 200) ? TTL : pick(&stream, 2);
            if (is_busy(actor))
                go_on(actor, versions, limit, &stream);
            else
                hits += begin(actor, versions, limit, &stream);
            if (one_in(&stream, 500))
                cache_sweep(now, limit);
        }
        for (unsigned i = 0; i < 4 * ACTORS; i++) {
            if (is_busy(&actors[i % ACTORS]))
                go_on(&actors[i % ACTORS], versions, limit, &stream);
        }
        assert_true(hits > 100);
        assert_int_equal(start_empty(state), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(one_fetch_serves_those_who_wait, start_empty),
        cmocka_unit_test_setup(a_stale_result_has_one_refresh_and_goes_if_that_fails, start_empty),
        cmocka_unit_test_setup(a_scan_evicts_only_itself, start_empty),
        cmocka_unit_test_setup(a_new_working_set_displaces_an_old_one, start_empty),
        cmocka_unit_test_setup(no_interleaving_gives_an_old_or_foreign_row, start_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
