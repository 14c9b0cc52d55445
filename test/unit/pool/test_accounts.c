#include "../testing.h"
#include "pool/accounts.h"
#include "util/hash.h"

enum {
    FLOOD = 100000,
    HEAVY = 100,
};

static struct accounts accounts;

static uint64_t key_of(unsigned number)
{
    return hash_with_seed(1, &number, sizeof number);
}

static void run(unsigned number, uint64_t time)
{
    struct account *account = accounts_find(&accounts, key_of(number));
    if (account == NULL)
        account = account_new(key_of(number), "shop", "SELECT ?");
    accounts_count(&accounts, account, &(struct account_counts){.calls = 1, .time = time, .max_time = time});
    account_unref(account);
}

static struct account_counts counts_of(unsigned number)
{
    struct account *account = accounts_find(&accounts, key_of(number));
    struct account_counts counts = account ? account->counts : (struct account_counts){0};
    account_unref(account);
    return counts;
}

static void flood(unsigned first, unsigned count)
{
    for (unsigned number = first; number < first + count; number++)
        run(number, 50 + number % 100);
}

static int empty_table(void **state)
{
    (void)state;
    for (size_t i = 0; i < MAX_ACCOUNTS; i++)
        account_unref(accounts.items[i]);
    memset(&accounts, 0, sizeof accounts);
    return 0;
}

static void a_flood_washes_no_heavier_statement_away(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 3 * HEAVY; i++)
        run(i % HEAVY, 100 + i / HEAVY);
    flood(HEAVY, FLOOD);
    for (unsigned number = 0; number < HEAVY; number++) {
        assert_int_equal(counts_of(number).calls, 3);
        assert_int_equal(counts_of(number).time, 303);
        assert_int_equal(counts_of(number).max_time, 102);
    }
}

static void a_busy_latecomer_gets_into_a_table_full_of_heavy_ones(void **state)
{
    (void)state;
    for (unsigned number = 1; number <= 4 * MAX_ACCOUNTS; number++)
        run(number, 1000000);
    for (unsigned round = 1; round <= 1000; round++) {
        flood(FLOOD + 100 * round, 100);
        run(0, 100);
    }
    assert_in_range(counts_of(0).calls, 900, 1000);
}

static void a_statement_that_loses_its_place_while_it_runs_is_counted(void **state)
{
    (void)state;
    run(0, 1);
    struct account *running = accounts_find(&accounts, key_of(0));
    flood(1, FLOOD);
    assert_int_equal(counts_of(0).calls, 0);
    assert_string_equal(running->text, "SELECT ?");
    assert_string_equal(running->database, "shop");
    run(0, 1);
    accounts_count(&accounts, running, &(struct account_counts){.calls = 1, .time = 5000});
    account_unref(running);
    assert_int_equal(counts_of(0).time, 5001);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_flood_washes_no_heavier_statement_away, empty_table),
        cmocka_unit_test_teardown(a_busy_latecomer_gets_into_a_table_full_of_heavy_ones, empty_table),
        cmocka_unit_test_teardown(a_statement_that_loses_its_place_while_it_runs_is_counted, empty_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
