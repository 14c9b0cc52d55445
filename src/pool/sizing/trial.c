#include "pool/trial.h"

#include <math.h>
#include <sys/param.h>

#include "util/clock.h"

#define SHORTEST_WINDOW MILLISECONDS(550)
#define QUEUE_SHARE 0.2
/* For a doubling. Smaller steps get less, so that several of them do not add up to more. */
#define GAIN_TO_GROW 0.06
#define LOSS_TO_SHRINK 0.03
/* Where throughput does not depend on the size, as the load is below capacity, response time decides. */
#define RELIEF_TO_GROW 0.2
#define DELAY_TO_SHRINK 0.12
#define DELAY_OF_RIDES 0.5
#define SMALL_STEP 1.7
#define HOPELESS_RATE 0.62
#define HOPELESS_DELAY 2.5

enum {
    LEAST_TRANSACTIONS = 40,
    LEAST_TURNOVER = 4, /* transactions for each busy connection */
    LEAST_ROUNDS = 2,
    ROUNDS_FOR_A_DRAW =
        4, /* a busy server has good and bad spells, which can hide a loss for a round or two */
    ROUNDS_PER_TURN = 6,
    MOST_ROUNDS = 60,
    ROUNDS_OF_EXPECTED_NOISE = 3, /* its weight against what the rounds themselves show */
};

static double rate_of(uint64_t count, uint64_t elapsed)
{
    return (double)MAX(count, 1) * (double)SECONDS(1) / (double)MAX(elapsed, 1);
}

void window_add(struct window *window, const struct load_sample *sample)
{
    const struct load_sample *slowest = &window->slowest;
    if (window->samples++ == 0 ||
        sample->counts.transactions * slowest->elapsed < slowest->counts.transactions * sample->elapsed)
        window->slowest = *sample;
    load_counts_add(&window->counts, &sample->counts, 1);
    window->elapsed += sample->elapsed;
    window->busy += sample->busy;
    window->most_busy = MAX(window->most_busy, sample->busy);
}

static void drop_slowest(struct window *window)
{
    load_counts_add(&window->counts, &window->slowest.counts, -1);
    window->elapsed -= window->slowest.elapsed;
}

bool window_close(struct window *window)
{
    if (window->elapsed < SHORTEST_WINDOW || window->samples < 2 ||
        (double)window->counts.transactions < MAX(LEAST_TRANSACTIONS, LEAST_TURNOVER * window_busy(window)))
        return false;
    drop_slowest(window);
    return true;
}

double window_rate(const struct window *window)
{
    return rate_of(window->counts.transactions, window->elapsed);
}

double window_response_time(const struct window *window)
{
    return (double)MAX(window->counts.transaction_time, 1) / (double)MAX(window->counts.transactions, 1);
}

double window_busy(const struct window *window)
{
    return (double)window->busy / MAX(window->samples, 1);
}

bool window_has_queue(const struct window *window)
{
    return load_wait_share(&window->counts) >= QUEUE_SHARE || load_mostly_rides(&window->counts);
}

static void estimate_add(struct estimate *estimate, double value)
{
    estimate->count++;
    estimate->sum += value;
    estimate->squares += value * value;
}

/* The mean, plus that many standard errors. */
static double bound(const struct trial *trial, const struct estimate *estimate, double errors)
{
    double mean = estimate->sum / estimate->count;
    double spread =
        MAX(estimate->squares - mean * estimate->sum, 0) + ROUNDS_OF_EXPECTED_NOISE * trial->noise;
    return mean + errors * sqrt(spread / (estimate->count - 1 + ROUNDS_OF_EXPECTED_NOISE) / estimate->count);
}

/* Shared reads can outnumber writes a hundredfold, and must not starve them for a few percent more of their
 * own. So the writes have half of the say. */
static double gain_of(const struct window *larger, const struct window *smaller)
{
    double gain = log(window_rate(larger) / window_rate(smaller));
    if (larger->counts.writes + smaller->counts.writes < 2ULL * LEAST_TRANSACTIONS)
        return gain;
    double in_writes =
        rate_of(larger->counts.writes, larger->elapsed) / rate_of(smaller->counts.writes, smaller->elapsed);
    return (gain + log(in_writes)) / 2;
}

/* Fuller rides move time from the clients' own queues into the pool's, which only looks like a delay. */
static double relief_of(const struct window *larger, const struct window *smaller)
{
    double relief = log(window_response_time(smaller) / window_response_time(larger));
    bool both_ride = load_mostly_rides(&larger->counts) && load_mostly_rides(&smaller->counts);
    return both_ride && relief > 0 ? MAX(relief - DELAY_OF_RIDES, 0) : relief;
}

/* In standard errors. Little is at stake in a small step, and there are many of them to get wrong. */
static double doubt(const struct trial *trial)
{
    return trial->step < SMALL_STEP ? 2.5 : trial->is_urgent ? 1 : 1.7;
}

static enum trial_outcome judge_larger(const struct trial *trial, double scale)
{
    double needed = GAIN_TO_GROW * scale;
    if (bound(trial, &trial->gain, -doubt(trial)) > needed ||
        (bound(trial, &trial->relief, -3) > RELIEF_TO_GROW && bound(trial, &trial->gain, 1) > 0))
        return TRIAL_WON;
    bool is_useless =
        bound(trial, &trial->gain, 1) < needed && bound(trial, &trial->relief, 1) < RELIEF_TO_GROW;
    return is_useless || bound(trial, &trial->gain, 2) < 0 ? TRIAL_LOST : TRIAL_OPEN;
}

static enum trial_outcome judge_smaller(const struct trial *trial, double scale)
{
    double bearable = LOSS_TO_SHRINK * scale;
    if (bound(trial, &trial->gain, 2.5) < -bearable)
        return TRIAL_WON;
    /* A limit that nobody runs into shows nothing, and would only be in the way of the next burst. */
    if (trial->queued_rounds == 0 || bound(trial, &trial->gain, -1) > bearable)
        return TRIAL_LOST;
    bool is_as_good = !trial->must_gain && trial->gain.count >= ROUNDS_FOR_A_DRAW &&
                      bound(trial, &trial->gain, doubt(trial)) < bearable &&
                      bound(trial, &trial->relief, 1) < DELAY_TO_SHRINK;
    return is_as_good && 2 * trial->queued_rounds > trial->gain.count ? TRIAL_WON : TRIAL_OPEN;
}

enum trial_outcome trial_judge(struct trial *trial, const struct window *usual, const struct window *tried)
{
    bool grows = trial->size > trial->against;
    const struct window *larger = grows ? tried : usual, *smaller = grows ? usual : tried;
    estimate_add(&trial->gain, gain_of(larger, smaller));
    estimate_add(&trial->relief, relief_of(larger, smaller));
    trial->queued_rounds += window_has_queue(tried);
    if (trial->gain.count < LEAST_ROUNDS)
        return TRIAL_OPEN;
    double scale = MIN(log2(trial->step), 1);
    enum trial_outcome outcome = grows ? judge_larger(trial, scale) : judge_smaller(trial, scale);
    if (outcome != TRIAL_OPEN || trial->gain.count % ROUNDS_PER_TURN != 0)
        return outcome;
    return trial->gain.count < MOST_ROUNDS ? TRIAL_ADJOURNED : TRIAL_LOST;
}

bool trial_is_hopeless(const struct window *usual, const struct window *tried)
{
    struct window kept = *tried;
    /* One bad sample may be a hiccup. But a queue where there was none grows with every sample. */
    if (kept.samples > 1)
        drop_slowest(&kept);
    else if (window_has_queue(usual) || !window_has_queue(tried))
        return false;
    double expected = window_rate(usual) * (double)kept.elapsed / (double)SECONDS(1);
    return expected >= LEAST_TRANSACTIONS && window_rate(&kept) < window_rate(usual) &&
           (window_response_time(&kept) > HOPELESS_DELAY * window_response_time(usual) ||
            gain_of(&kept, usual) < log(HOPELESS_RATE));
}
