/* The sizer against seeded queueing models, in virtual time. */
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "../seeded.h"
#include "../testing.h"
#include "pool/sizer.h"
#include "util/clock.h"

#define TICK 0.1

enum {
    LIMIT = 200,
    SEEDS = 50,
    LOGINS_PER_TICK = 30,
};

struct load {
    const char *name;
    double (*curve)(double busy); /* transactions per second */
    int clients;
    int burst;       /* requests that arrive together, every five seconds */
    int stuck_below; /* nothing completes with fewer connections */
    bool rides;      /* and then waits in a large pool are partly in the clients, where they are not seen */
    double arrivals; /* per second; 0 if each client sends again at once */
    double pinned_rate; /* of a client that needs none of them */
    double shared_rate; /* of reads that ride, with 2% less for each busy connection */
};

struct world {
    struct sizer sizer;
    const struct load *load;
    unsigned random;
    double noise;
    double drift;
    double backlog;
    double unfinished;
    int open;
    int busy;
    int opened;
    long ticks;
};

struct outcome {
    double rate;
    double response_time;
    unsigned changes;
    int opened;
};

static double plateau(double busy)
{
    return 20000 * MIN(busy / 8, 1);
}

static double soft_plateau(double busy)
{
    return 9000 * busy / (busy + 3);
}

/* The universal scalability law, with its peak at 10. */
static double contended(double busy)
{
    return 1000 * busy / (1 + 0.1 * (busy - 1) + 0.009 * busy * (busy - 1));
}

/* Rides are longest in a very small pool, and beyond that the size hardly matters. */
static double shared(double busy)
{
    return (44000 + 14000 / (1 + pow(busy / 8, 2))) * MIN(0.5 + busy / 4, 1);
}

/* Each transaction pauses for 20 ms, and the server has room for 3,000 a second. */
static double thinking(double busy)
{
    return MIN(busy / 0.02, 3000 - 2 * busy);
}

static double slow(double busy)
{
    return MIN(busy, 16) / 0.25;
}

static double unbounded(double busy)
{
    return busy / 0.01;
}

static const struct load saturating[] = {
    {"plateau", plateau, 256},
    {"soft plateau", soft_plateau, 256},
    {"contended", contended, 256},
    {"contended, nobody waits", contended, 100},
    {"shared", shared, 256, .rides = true},
    {"thinking", thinking, 256},
    {"unbounded", unbounded, 256},
};
static const struct load idle = {"idle", plateau};

static double uniform(struct world *world)
{
    return ((double)pick(&world->random, 100000) + 0.5) / 100000;
}

static double normal(struct world *world)
{
    double radius = sqrt(-2 * log(uniform(world)));
    return radius * cos(2 * M_PI * uniform(world));
}

static struct world world_new(unsigned seed, int least, int most)
{
    struct world world = {.random = seed * 2654435761U, .noise = 0.05 + 0.05 * (seed % 3)};
    sizer_init(&world.sizer, least, most);
    return world;
}

/* Noise in each sample, a slow drift of about 5%, and a hiccup every five seconds. */
static double luck(struct world *world)
{
    world->drift = 0.99 * world->drift + 0.007 * normal(world);
    double hiccup = one_in(&world->random, 50) ? 0.1 + 0.4 * uniform(world) : 1;
    return hiccup * MAX(1 + world->drift + world->noise * normal(world), 0.1);
}

static int connections_for(struct world *world, int wanted)
{
    int opened = MAX(0, MIN(MIN(wanted, world->sizer.in_force) - world->open, LOGINS_PER_TICK));
    world->opened += opened;
    world->open = MIN(world->open + opened, world->sizer.keep);
    return MIN(MIN(wanted, world->sizer.in_force), world->open);
}

struct flow {
    double done;
    double busy;
    double waiting;
};

static struct flow closed_loop(struct world *world)
{
    const struct load *load = world->load;
    int busy = connections_for(world, load->clients);
    double done = busy == 0 || busy < load->stuck_below ? 0 : load->curve(busy) * TICK * luck(world);
    return (struct flow){done, busy, load->clients - busy};
}

/* A fluid queue, with Sakasegawa's approximation for the waits that chance causes below capacity. */
static struct flow open_loop(struct world *world)
{
    const struct load *load = world->load;
    double arrived = load->arrivals * TICK * MAX(1 + world->noise * normal(world), 0.1);
    double before = world->backlog + (world->ticks % 50 == 0 ? load->burst : 0);
    double needed = load->arrivals / load->curve(1);
    int size = connections_for(world, (int)(before + 2 * needed + 2));
    double done = MIN(before + arrived, load->curve(size) * TICK);
    world->backlog = MIN(before + arrived - done, load->clients);
    double use = MIN(needed / size, 0.95);
    double by_chance = pow(use, sqrt(2 * (size + 1))) / (1 - use);
    return (struct flow){done, done / TICK / load->curve(1), (before + world->backlog) / 2 + by_chance};
}

static struct load_sample tick(struct world *world)
{
    const struct load *load = world->load;
    struct flow flow = load->arrivals > 0 ? open_loop(world) : closed_loop(world);
    double whole = floor(world->unfinished += flow.done);
    world->unfinished -= whole;
    double each = flow.done > 0 ? TICK * (double)SECONDS(1) / flow.done : 0;
    int busy = (int)round(flow.busy);
    uint64_t done = (uint64_t)whole;
    each *= load->rides ? 1 - 0.05 * log2(MAX(busy, 1)) : 1;
    uint64_t reads = (uint64_t)(load->shared_rate * TICK * pow(0.98, busy));
    struct load_sample sample = {
        .elapsed = MILLISECONDS(100),
        .counts = {.transactions = done + reads + (uint64_t)(load->pinned_rate * TICK),
                   .transaction_time = (uint64_t)(whole * each * (flow.busy + flow.waiting)),
                   .assignments = done + reads + (uint64_t)MAX(busy - world->busy, 0),
                   .wait_time = (uint64_t)(whole * each * flow.waiting),
                   .rides = load->rides ? done * 3 / 4 : 0,
                   .writes = load->shared_rate > 0 ? done : 0},
        .waiting = (int)flow.waiting,
        .open = world->open,
        .busy = busy,
    };
    world->busy = busy;
    world->ticks++;
    const struct sizer *sizer = &world->sizer;
    sizer_observe(&world->sizer, &sample);
    assert_in_range(sizer->size, sizer->least, sizer->most);
    assert_in_range(sizer->in_force, sizer->least, sizer->keep);
    assert_true(sizer->keep <= sizer->most);
    return sample;
}

/* The rate of a closed loop is given without the noise, but with what the trials cost. */
static struct outcome run(struct world *world, const struct load *load, int seconds)
{
    struct load_counts counts = {0};
    struct outcome outcome = {.changes = world->sizer.changes, .opened = world->opened};
    world->load = load;
    for (int i = 0; i < seconds * 10; i++) {
        struct load_sample sample = tick(world);
        load_counts_add(&counts, &sample.counts, 1);
        outcome.rate += load->curve(sample.busy) / (seconds * 10);
    }
    outcome.response_time = (double)counts.transaction_time / 1e6 / (double)MAX(counts.transactions, 1);
    outcome.changes = world->sizer.changes - outcome.changes;
    outcome.opened = world->opened - outcome.opened;
    return outcome;
}

static double rate_at(const struct load *load, int size)
{
    return load->curve(MIN(size, load->clients));
}

static double best_rate(const struct load *load)
{
    double best = 0;
    for (int size = 1; size <= LIMIT; size++)
        best = MAX(best, rate_at(load, size));
    return best;
}

static int smallest_within(const struct load *load, double share)
{
    int size = 1;
    while (rate_at(load, size) < share * best_rate(load))
        size++;
    return size;
}

#define expect(condition, load, seed, value)                                                       \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("%s, seed %u: %s, with %g", (load)->name, seed, #condition, (double)(value)); \
    } while (0)

#define each_seed(seed) for (unsigned seed = 1; (seed) <= SEEDS; (seed)++)
#define each_load(each) \
    for (const struct load *(each) = saturating; (each) < saturating + COUNT_OF(saturating); (each)++)

/* Noise must be allowed to mislead it now and then. */
static void assert_rare(int misses, int tries, int percent)
{
    assert_in_range(misses, 0, tries * percent / 100);
}

static bool is_near_best(const struct world *world)
{
    return rate_at(world->load, world->sizer.size) >= 0.9 * best_rate(world->load);
}

static void it_comes_near_the_best_size_and_stays(void **state)
{
    each_load(load)
    {
        int late = 0, restless = 0, wasteful = 0;
        each_seed(seed)
        {
            struct world world = world_new(seed, 0, LIMIT);
            run(&world, load, 60);
            late += !is_near_best(&world);
            run(&world, load, 120);
            struct outcome settled = run(&world, load, 600);
            expect(settled.rate >= 0.9 * best_rate(load), load, seed, settled.rate / best_rate(load));
            expect(settled.changes <= 5, load, seed, settled.changes);
            restless += settled.changes > 3 || settled.opened > LIMIT / 2;
            wasteful += world.sizer.size > 2 * smallest_within(load, 0.98);
        }
        assert_rare(late, SEEDS, 2);
        assert_rare(restless, SEEDS, 10);
        assert_rare(wasteful, SEEDS, 10);
    }
}

static void it_follows_any_change_of_load_within_a_minute(void **state)
{
    int late = 0, changes = 0;
    each_load(before)
    {
        each_load(load)
        {
            for (unsigned seed = 1; seed <= SEEDS / 2; seed++, changes++) {
                struct world world = world_new(seed, 0, LIMIT);
                run(&world, before, 100 + 7 * (int)seed);
                run(&world, load, 60);
                late += !is_near_best(&world);
            }
        }
    }
    assert_rare(late, changes, 1);
}

static void slow_transactions_are_not_taken_for_stalls(void **state)
{
    static const struct load load = {"slow", slow, 256};
    each_seed(seed)
    {
        struct world world = world_new(seed, 0, LIMIT);
        run(&world, &load, 300);
        struct outcome settled = run(&world, &load, 600);
        expect(settled.rate >= 0.9 * best_rate(&load), &load, seed, settled.rate);
        expect(world.sizer.size <= 40, &load, seed, world.sizer.size);
    }
}

static void it_keeps_to_its_bounds(void **state)
{
    each_seed(seed)
    {
        struct world world = world_new(seed, 30, 50);
        run(&world, &saturating[2], 60);
        assert_int_equal(world.sizer.size, 30);
        run(&world, &saturating[6], 60);
        assert_in_range(world.sizer.size, 42, 50);

        world = world_new(seed, 0, INT_MAX);
        run(&world, &saturating[2], 60);
        assert_in_range(world.sizer.size, 5, 20);
    }
}

static void below_capacity_clients_hardly_wait(void **state)
{
    static const struct load loads[] = {{"light", unbounded, 1000, .arrivals = 150},
                                        {"steady", unbounded, 1000, .arrivals = 2000},
                                        {"heavy", unbounded, 1000, .arrivals = 9000}};
    for (const struct load *load = loads; load < loads + COUNT_OF(loads); load++) {
        each_seed(seed)
        {
            struct world world = world_new(seed, 0, LIMIT);
            if (seed % 2 == 0)
                run(&world, &saturating[2], 100);
            run(&world, load, 60);
            struct outcome settled = run(&world, load, 1200);
            expect(settled.response_time <= 0.0135, load, seed, settled.response_time);
            expect(settled.changes <= 2, load, seed, settled.changes);
        }
    }
}

static void bursts_get_room(void **state)
{
    static const struct load load = {"bursts", unbounded, 1000, .arrivals = 50, .burst = 800};
    each_seed(seed)
    {
        struct world world = world_new(seed, 0, LIMIT);
        run(&world, &saturating[2], 100);
        run(&world, &load, 60);
        expect(world.sizer.size >= LIMIT / 2, &load, seed, world.sizer.size);
        assert_int_equal(run(&world, &load, 600).changes, 0);
    }
}

static void idleness_changes_nothing(void **state)
{
    const struct load *load = &saturating[2];
    each_seed(seed)
    {
        struct world world = world_new(seed, 0, LIMIT);
        run(&world, load, 100);
        for (int i = 0; i < 10; i++) {
            assert_int_equal(run(&world, &idle, 60).changes, 0);
            assert_int_equal(world.sizer.in_force, world.sizer.size);
            struct outcome awake = run(&world, load, 20);
            expect(awake.rate >= 0.85 * best_rate(load), load, seed, awake.rate);
        }
    }
}

static void a_deadlock_is_grown_out_of_at_once_and_not_provoked_again_soon(void **state)
{
    static const struct load loads[] = {
        {"nested", plateau, 256, .stuck_below = 150},
        {"beside a pin", plateau, 256, .stuck_below = 150, .pinned_rate = 50}};
    for (const struct load *load = loads; load < loads + COUNT_OF(loads); load++) {
        each_seed(seed)
        {
            struct world world = world_new(seed, 0, LIMIT);
            run(&world, &saturating[2], 100);
            world.load = load;
            int ticks = 0;
            while (tick(&world).busy < load->stuck_below)
                expect(++ticks <= (load->pinned_rate > 0 ? 40 : 15), load, seed, ticks);
            int stuck = 0;
            for (int i = 0; i < 36000; i++)
                stuck += tick(&world).busy < load->stuck_below;
            expect(stuck <= 200, load, seed, stuck);
        }
    }
}

static void one_stall_of_the_server_is_forgotten(void **state)
{
    static const struct load frozen = {"frozen", plateau, 256, .stuck_below = INT_MAX};
    each_seed(seed)
    {
        struct world world = world_new(seed, 0, LIMIT);
        run(&world, &saturating[2], 100);
        int size = world.sizer.size;
        run(&world, &frozen, 3);
        assert_int_equal(world.sizer.in_force, LIMIT);
        run(&world, &saturating[2], 1);
        assert_int_equal(world.sizer.size, size);
        run(&world, &saturating[2], 100);
        assert_true(world.open < LIMIT / 2);
    }
}

static void shared_reads_do_not_starve_transactions(void **state)
{
    static const struct load load = {"mixed", thinking, 256, .shared_rate = 50000};
    each_seed(seed)
    {
        struct world world = world_new(seed, 0, LIMIT);
        run(&world, &load, 120);
        expect(world.sizer.size >= 30, &load, seed, world.sizer.size);
    }
}

static void a_disturbed_pool_is_left_alone(void **state)
{
    struct sizer sizer;
    sizer_init(&sizer, 0, LIMIT);
    struct load_sample sample = {MILLISECONDS(100),
                                 {1000, SECONDS(25), 1000, SECONDS(10)},
                                 .waiting = 50,
                                 .busy = LIMIT,
                                 .is_disturbed = true};
    for (int i = 0; i < 1000; i++) {
        sizer_observe(&sizer, &sample);
        assert_int_equal(sizer.in_force, LIMIT);
    }
}

static void waits_for_logins_are_no_burst(void **state)
{
    struct world world = world_new(1, 0, 24);
    struct load_sample sample = {
        MILLISECONDS(100), {10, SECONDS(2), 10, SECONDS(1)}, .open = 24, .opening = 4};
    sizer_observe(&world.sizer, &sample);
    sample.opening = 0;
    sample.busy = 24;
    sizer_observe(&world.sizer, &sample);
    run(&world, &(struct load){"contended", contended, 24}, 20);
    assert_in_range(world.sizer.size, 1, 17);
}

static void slow_transactions_in_step_drain_without_a_stall(void **state)
{
    struct sizer sizer;
    sizer_init(&sizer, 12, 24);
    for (int i = 1, busy = 24; i <= 300; i++) {
        int lasts = busy > 12 ? 5 : 1, done = i % lasts == 0 ? busy : 0;
        busy = done > 0 ? sizer.in_force : busy;
        struct load_counts counts = {.transactions = (uint64_t)done,
                                     .assignments = done > 0 ? (uint64_t)busy : 0};
        counts.transaction_time = done > 0 ? 24 * MILLISECONDS(100 * lasts) : 0;
        counts.wait_time = done > 0 ? (uint64_t)(24 - done) * MILLISECONDS(100 * lasts) : 0;
        sizer_observe(&sizer, &(struct load_sample){MILLISECONDS(100), counts, .waiting = 24 - busy + 1,
                                                    .open = 24, .busy = busy});
        assert_int_not_equal(sizer.stall.size, 12);
    }
    assert_int_equal(sizer.size, 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_comes_near_the_best_size_and_stays),
        cmocka_unit_test(it_follows_any_change_of_load_within_a_minute),
        cmocka_unit_test(slow_transactions_are_not_taken_for_stalls),
        cmocka_unit_test(it_keeps_to_its_bounds),
        cmocka_unit_test(below_capacity_clients_hardly_wait),
        cmocka_unit_test(slow_transactions_in_step_drain_without_a_stall),
        cmocka_unit_test(bursts_get_room),
        cmocka_unit_test(waits_for_logins_are_no_burst),
        cmocka_unit_test(idleness_changes_nothing),
        cmocka_unit_test(a_deadlock_is_grown_out_of_at_once_and_not_provoked_again_soon),
        cmocka_unit_test(one_stall_of_the_server_is_forgotten),
        cmocka_unit_test(shared_reads_do_not_starve_transactions),
        cmocka_unit_test(a_disturbed_pool_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
