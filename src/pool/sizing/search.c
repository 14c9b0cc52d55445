#include "search.h"

#include <math.h>
#include <sys/param.h>

/* Between searches. It doubles while they find nothing. A trial is cheap where clients queue anyway. */
#define SHORTEST_PAUSE SECONDS(15)
#define LONGEST_PAUSE_WITH_QUEUE SECONDS(30)
#define TIME_TO_REGRET SECONDS(120)
#define CLEAR_GAIN 0.1
#define WARINESS SECONDS(600)
#define PATIENCE_WITH_LOGINS SECONDS(3)

/* Logarithms of ratios. */
#define FIRST_NOISE 0.07
#define LEAST_NOISE 0.02
#define UNUSUAL_RATE 0.22
#define UNUSUAL_RESPONSE_TIME 0.3

enum {
    WINDOWS_PER_HABIT = 4,
    WINDOWS_PER_NOISE = 16,
    WINDOWS_PER_CHANGE = 3,
    SIZE_FOR_RIDES = 4,
    LEAST_CONTENTION = 4, /* fewer busy connections are not in each other's way */
};

static const double factors[STRIDES] = {4, 2, M_SQRT2};

int search_scaled_size(const struct sizer *sizer, double size, double factor)
{
    double result = factor > 1 ? MAX(round(size * factor), size + 1) : MIN(round(size * factor), size - 1);
    /* A last sliver is not worth a trial of its own. */
    return factor > 1 && result * 1.1 > sizer->most ? sizer->most : (int)MAX(sizer->least, result);
}

/* What is under way began under the last size, and has to end before this one is measured. */
static void put_in_force(struct sizer *sizer, int size)
{
    sizer->in_force = size;
    sizer->window = (struct window){0};
    sizer->settling = (struct settling){true, sizer->last_busy, sizer->now + PATIENCE_WITH_LOGINS};
}

static bool is_settling(struct sizer *sizer, const struct load_sample *sample)
{
    struct settling *settling = &sizer->settling;
    if (!settling->is_on)
        return false;
    bool is_opening = sample->opening > 0 || sample->open > sizer->last_open;
    settling->transactions -= (long long)sample->counts.transactions;
    settling->is_on = settling->transactions > 0 || (is_opening && sizer->now < settling->deadline);
    return true;
}

void search_drop_trial(struct sizer *sizer)
{
    sizer->trial = (struct trial){0};
    put_in_force(sizer, sizer->size);
}

void search_adopt(struct sizer *sizer, int size, enum sizer_reason reason)
{
    sizer->changes += size != sizer->size;
    sizer->size = size;
    sizer->reason = reason;
    sizer->futile_size = 0;
    sizer->habit = (struct habit){0};
    search_drop_trial(sizer);
}

static void begin_search(struct sizer *sizer, enum stride stride, bool is_urgent)
{
    struct search *search = &sizer->search;
    search->is_on = true;
    /* A wide step up opens many connections, which only a new load is worth. */
    search->grows = search->other_way_is_open = is_urgent || stride != STRIDE_WIDE;
    search->has_moved = false;
    search->stride = (int)stride;
    search->is_urgent = is_urgent;
}

static uint64_t longest_pause(const struct sizer *sizer)
{
    return window_has_queue(&sizer->usual) ? LONGEST_PAUSE_WITH_QUEUE : LONGEST_PAUSE;
}

static void end_search(struct sizer *sizer)
{
    struct search *search = &sizer->search;
    search->is_on = false;
    search->ended_at = sizer->now;
    search->pause = search->has_moved ? SHORTEST_PAUSE : MIN(2 * search->pause, longest_pause(sizer));
}

static void look_elsewhere(struct sizer *sizer)
{
    struct search *search = &sizer->search;
    if (search->other_way_is_open) {
        search->grows = !search->grows;
        search->other_way_is_open = false;
    } else if (++search->stride < STRIDES) {
        search->grows = search->other_way_is_open = true;
    } else {
        end_search(sizer);
    }
}

/* Its size is 0 if there is nothing to learn that way. */
static struct trial next_trial(const struct sizer *sizer)
{
    const struct search *search = &sizer->search;
    const struct window *usual = &sizer->usual;
    double factor = factors[search->stride];
    bool has_queue = window_has_queue(usual), is_full = usual->most_busy >= sizer->size;
    if (search->grows) {
        int size = search_scaled_size(sizer, sizer->size, factor);
        bool may_help = has_queue && is_full && size > sizer->size;
        return (struct trial){may_help ? size : 0, sizer->size, (double)size / sizer->size};
    }
    if (sizer->now < sizer->bursty_until)
        return (struct trial){0};
    /* Where nobody waits, a trial makes them, so there is only one. */
    if (!has_queue && (search->stride != STRIDE_DOUBLE || window_busy(usual) < LEAST_CONTENTION))
        return (struct trial){0};
    int used = MIN(sizer->size, is_full ? usual->most_busy : (int)ceil(window_busy(usual)));
    /* Rides gain most in a very small pool, and above that there is no slope to follow. */
    if (search->stride == STRIDE_WIDE && load_mostly_rides(&usual->counts))
        factor = MAX(factor, (double)used / SIZE_FOR_RIDES);
    int size = MAX(search_scaled_size(sizer, used, 1 / factor),
                   sizer->now < sizer->stall.floor_until ? sizer->stall.floor : 0);
    return (struct trial){size < used ? size : 0, sizer->size, (double)used / size};
}

static struct trial *adjourned(struct sizer *sizer)
{
    return &sizer->habit.adjourned[sizer->search.stride][sizer->search.grows];
}

static void begin_trial(struct sizer *sizer)
{
    while (sizer->search.is_on && (sizer->trial = next_trial(sizer)).size == 0)
        look_elsewhere(sizer);
    if (!sizer->search.is_on)
        return;
    if (adjourned(sizer)->size == sizer->trial.size)
        sizer->trial = *adjourned(sizer);
    *adjourned(sizer) = (struct trial){0};
    sizer->trial.must_gain = sizer->now < sizer->wary_until;
    sizer->trial.is_urgent = sizer->search.is_urgent;
}

static void note_futile(struct sizer *sizer, int size, const struct trial *trial)
{
    sizer->futile_size = size;
    sizer->futile_gain = expm1(trial->gain.sum / trial->gain.count);
}

static void win_trial(struct sizer *sizer)
{
    struct search *search = &sizer->search;
    struct trial trial = sizer->trial;
    /* The wide stride was left out for want of a queue. */
    if (!window_has_queue(&sizer->usual))
        search->stride = STRIDE_WIDE;
    search->has_moved = true;
    search->other_way_is_open = false;
    search_adopt(sizer, trial.size, search->grows ? SIZED_LARGER_IS_BETTER : SIZED_SMALLER_IS_AS_GOOD);
    if (!search->grows) {
        note_futile(sizer, trial.against, &trial);
        sizer->regret_until = sizer->futile_gain > -CLEAR_GAIN ? sizer->now + TIME_TO_REGRET : 0;
    } else if (sizer->now < sizer->regret_until) {
        sizer->wary_until = sizer->now + WARINESS;
    }
}

void search_lose_trial(struct sizer *sizer)
{
    const struct trial *trial = &sizer->trial;
    if (sizer->search.grows && trial->gain.count > 0)
        note_futile(sizer, trial->size, trial);
    look_elsewhere(sizer);
    search_drop_trial(sizer);
}

/* It may have been bad luck, and a new load cannot wait for the next search. */
static void abort_trial(struct sizer *sizer)
{
    struct trial *trial = &sizer->trial;
    if (trial->is_urgent && !trial->has_aborted) {
        trial->has_aborted = true;
        put_in_force(sizer, sizer->size);
    } else {
        search_lose_trial(sizer);
    }
}

/* Compares a window under the size in use with the first few. Without a queue, the rate is the clients'
 * choice, and tells nothing about the server. */
static bool load_has_changed(struct habit *habit, const struct window *window)
{
    double rate = log(window_rate(window)), response_time = log(window_response_time(window));
    if (habit->windows > 0) {
        bool is_unusual =
            fabs(response_time - habit->response_time / habit->windows) > UNUSUAL_RESPONSE_TIME ||
            ((habit->has_queue || window_has_queue(window)) &&
             fabs(rate - habit->rate / habit->windows) > UNUSUAL_RATE);
        habit->unusual = is_unusual ? habit->unusual + 1 : 0;
    }
    if (habit->windows < WINDOWS_PER_HABIT && habit->unusual == 0) {
        habit->windows++;
        habit->has_queue = window_has_queue(window);
        habit->rate += rate;
        habit->response_time += response_time;
    }
    return habit->unusual >= WINDOWS_PER_CHANGE;
}

static void learn_noise(struct sizer *sizer)
{
    double change = log(window_rate(&sizer->window) / window_rate(&sizer->usual));
    /* A change of load is not noise. */
    sizer->noise += (MIN(change * change, 9 * sizer->noise) - sizer->noise) / WINDOWS_PER_NOISE;
    sizer->noise = MAX(sizer->noise, LEAST_NOISE * LEAST_NOISE);
}

static void end_usual_window(struct sizer *sizer)
{
    struct search *search = &sizer->search;
    if (sizer->habit.windows > 0)
        learn_noise(sizer);
    sizer->usual = sizer->window;
    sizer->window = (struct window){0};
    bool has_queue = window_has_queue(&sizer->usual);
    uint64_t rested = sizer->now - search->ended_at;
    if (load_has_changed(&sizer->habit, &sizer->usual) &&
        (has_queue || search->is_on || sizer->now >= search->calm_until)) {
        search->calm_until = has_queue ? 0 : sizer->now + LONGEST_PAUSE_WITH_QUEUE;
        sizer->habit = (struct habit){0};
        sizer->trial = (struct trial){0};
        sizer->futile_size = 0;
        begin_search(sizer, STRIDE_WIDE, true);
        search->pause = SHORTEST_PAUSE;
    } else if (!search->is_on && rested >= MIN(search->pause, longest_pause(sizer))) {
        /* If halving made no difference that could be told, there may be a long way to go. */
        bool is_level = sizer->habit.adjourned[STRIDE_DOUBLE][false].size != 0;
        begin_search(sizer, is_level ? STRIDE_WIDE : STRIDE_DOUBLE, false);
    }
    if (sizer->trial.size == 0)
        begin_trial(sizer);
    /* A load that may be changing is no ground for a comparison. */
    if (sizer->trial.size != 0 && sizer->habit.unusual == 0)
        put_in_force(sizer, sizer->trial.size);
}

static void end_trial_window(struct sizer *sizer)
{
    sizer->trial.noise = sizer->noise;
    enum trial_outcome outcome = trial_judge(&sizer->trial, &sizer->usual, &sizer->window);
    if (outcome == TRIAL_ADJOURNED)
        *adjourned(sizer) = sizer->trial;
    if (outcome == TRIAL_WON)
        win_trial(sizer);
    else if (outcome != TRIAL_OPEN)
        search_lose_trial(sizer);
    else
        put_in_force(sizer, sizer->size);
}

void search_measure(struct sizer *sizer, const struct load_sample *sample)
{
    if (is_settling(sizer, sample))
        return;
    bool is_trying = sizer->in_force != sizer->size;
    window_add(&sizer->window, sample);
    if (is_trying && trial_is_hopeless(&sizer->usual, &sizer->window))
        abort_trial(sizer);
    else if (window_close(&sizer->window))
        (is_trying ? end_trial_window : end_usual_window)(sizer);
}

void search_init(struct sizer *sizer)
{
    sizer->search.pause = SHORTEST_PAUSE;
    sizer->noise = FIRST_NOISE * FIRST_NOISE;
    put_in_force(sizer, sizer->size);
    begin_search(sizer, STRIDE_WIDE, true);
}
