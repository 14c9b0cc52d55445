/* Runs the real pool and proxy against model clients and backends, in virtual time.
 *
 *   test_simulation               the usual schedules
 *   test_simulation FIRST COUNT   those seeds
 *   test_simulation SEED          one schedule with its trace, in this process, as a debugger wants it
 *
 * In a trace, #17 is the request with tag 17, and #0 is any statement without a tag. */
#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "schedule.h"

enum {
    SECONDS_FOR_A_SCHEDULE = 30 /* of real time, against a loop in which virtual time stands still */
};

static const struct config *config;
static uint64_t first_seed = 1, seed_count = SCHEDULES;
static struct tally *tally;

/* Each schedule gets a fresh copy of the pooler's globals, so its seed alone decides it. */
static bool passes(uint64_t seed, bool traces, struct tally *sum)
{
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        /* cmocka's handlers would carry on with the tests in this process. */
        static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
        for (size_t i = 0; i < COUNT_OF(crashes); i++)
            signal(crashes[i], SIG_DFL);
        alarm(SECONDS_FOR_A_SCHEDULE);
        schedule_run(config, seed, traces, sum);
#if defined __SANITIZE_ADDRESS__ || COUNTS_LINES
        exit(EXIT_SUCCESS); /* which looks for leaks, or writes the counts */
#else
        _exit(EXIT_SUCCESS);
#endif
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status == 0;
}

static void every_schedule_keeps_the_invariants(void **state)
{
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        if (!passes(seed, false, tally)) {
            passes(seed, true, tally);
            fail_msg("seed %" PRIu64 " fails; to repeat it: test_simulation %" PRIu64, seed, seed);
        }
    }
}

static void assert_seen(uint64_t count, const char *what)
{
    print_message("%9" PRIu64 " %s\n", count, what);
    assert_true(count > 0);
}

static void the_schedules_reach_what_they_are_for(void **state)
{
    assert_seen(tally->requests, "requests");
#define X(constant, outcome, reason)                                       \
    if (strcmp(outcome, "alone") != 0 && (constant) != TAKEN_BACK_REPLICA) \
        assert_seen(tally->events[constant], outcome ": " reason);
    EACH_SHARING_EVENT(X)
#undef X
#define X(constant, text) assert_seen(tally->sightings[constant], text);
    EACH_SIGHTING(X)
#undef X
    assert_true(tally->events[SHARED_BEHIND] > tally->requests / 10);
}

static void a_seed_gives_the_same_schedule_again(void **state)
{
    assert_true(passes(first_seed, false, &tally[1]) && passes(first_seed, false, &tally[2]));
    assert_memory_equal(&tally[1], &tally[2], sizeof *tally);
}

int main(int argc, char **argv)
{
    struct config_diagnostics diagnostics = {0};
    config = config_load(SOURCE_DIRECTORY "/pgbouncer.ini", NULL, AUTH_FILE_REQUIRED, &diagnostics);
    for (size_t i = 0; config == NULL && i < diagnostics.count; i++)
        fprintf(stderr, "%s\n", diagnostics.items[i].text);
    config_diagnostics_free(&diagnostics);
    tally = mmap(NULL, 3 * sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (config == NULL || tally == MAP_FAILED)
        return EXIT_FAILURE;

    if (argc > 1)
        first_seed = strtoull(argv[1], NULL, 10);
    if (argc > 2)
        seed_count = strtoull(argv[2], NULL, 10);
    if (argc == 2) {
        schedule_run(config, first_seed, true, tally);
        return EXIT_SUCCESS;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_schedule_keeps_the_invariants),
        cmocka_unit_test(the_schedules_reach_what_they_are_for),
        cmocka_unit_test(a_seed_gives_the_same_schedule_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
