/* The sizer's search by trials: each stride in both directions, going on for as long as it wins. Stalls and
 * bursts, which sizer.c watches for, overrule it. */
#pragma once

#include "pool/sizer.h"
#include "util/clock.h"

/* Between two searches. */
#define LONGEST_PAUSE SECONDS(600)

void search_init(struct sizer *sizer);
/* For each sample that shows an undisturbed load. */
void search_measure(struct sizer *sizer, const struct load_sample *sample);
/* `size` times the factor, but at least one away from it, and within the sizer's bounds. */
int search_scaled_size(const struct sizer *sizer, double size, double factor);

/* Each of these ends the trial, if there is one, and puts the best size back in force. */
void search_drop_trial(struct sizer *sizer);
void search_lose_trial(struct sizer *sizer);
void search_adopt(struct sizer *sizer, int size, enum sizer_reason reason);
