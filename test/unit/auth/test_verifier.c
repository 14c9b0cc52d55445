/* The queues and threads. Every password here is empty, so neither PAM nor a directory is ever asked. */
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>

#include "../testing.h"
#include "auth/verifier.h"

static const struct ldap_options first_directory = {.servers = "127.0.0.1", .port = 1};
static const struct ldap_options second_directory = {.servers = "127.0.0.1", .port = 2};
static sem_t arrived, released, finished;
static atomic_bool could_get_a_signal;

static void finish(struct verification *verification)
{
    (void)verification;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (!sigismember(&blocked, SIGTERM) || !sigismember(&blocked, SIGPIPE))
        could_get_a_signal = true;
    sem_post(&finished);
}

static void hang(struct verification *verification)
{
    sem_post(&arrived);
    sem_wait(&released);
    finish(verification);
}

static bool submit(struct verification *verification, const struct ldap_options *ldap,
                   void (*done)(struct verification *))
{
    *verification = (struct verification){ldap, "user", "", .done = done, .passed = true};
    return verifier_submit(verification);
}

static void assert_is_answered(const struct ldap_options *ldap)
{
    struct verification verification;
    assert_true(submit(&verification, ldap, finish));
    sem_wait(&finished);
    assert_false(verification.passed);
    assert_string_equal(verification.cause, "the password is empty");
}

static void a_hung_directory_fills_only_its_own_queue(void **state)
{
    (void)state;
    enum {
        ROOM = VERIFIER_MAX_THREADS + VERIFIER_MAX_QUEUED
    };
    struct verification *all = xcalloc(ROOM + 1, sizeof *all);
    for (size_t i = 0; i < VERIFIER_MAX_THREADS; i++) {
        assert_true(submit(&all[i], &first_directory, hang));
        sem_wait(&arrived);
    }
    for (size_t i = VERIFIER_MAX_THREADS; i < ROOM; i++)
        assert_true(submit(&all[i], &first_directory, finish));
    assert_false(submit(&all[ROOM], &first_directory, finish));
    assert_is_answered(&second_directory);
    assert_is_answered(NULL);

    all[ROOM - 1].abandoned = true;
    for (size_t i = 0; i < VERIFIER_MAX_THREADS; i++)
        sem_post(&released);
    for (size_t i = 0; i < ROOM; i++)
        sem_wait(&finished);
    assert_false(all[ROOM - 1].passed);
    assert_non_null(strstr(all[ROOM - 1].cause, "left"));
    assert_is_answered(&first_directory);
    assert_false(could_get_a_signal);
    free(all);
}

static void no_check_is_lost_while_threads_come_and_go(void **state)
{
    (void)state;
    for (int i = 0; i < 300; i++)
        assert_is_answered(NULL);
}

int main(void)
{
    sem_init(&arrived, 0, 0);
    sem_init(&released, 0, 0);
    sem_init(&finished, 0, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hung_directory_fills_only_its_own_queue),
        cmocka_unit_test(no_check_is_lost_while_threads_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
