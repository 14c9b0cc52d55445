/* A rule's PCRE2 pattern, searched for with a bounded effort. */
#pragma once

#include <stdint.h>

#include "report.h"
#include "util/bytes.h"

enum search_result {
    PATTERN_ABSENT,
    PATTERN_FOUND,
    PATTERN_UNDECIDED, /* the search ran into its limit */
};

/* Returns NULL after reporting why. */
struct pattern *pattern_compile(const char *source, struct place place);
/* False only if changing the digits of a text, each into any other, never changes the outcome. */
bool pattern_tells_digits_apart(const struct pattern *pattern);
/* What the searches for one pattern may spend on a text and its parts. */
int64_t pattern_effort_for(struct bytes text);
/* From any thread. Takes what it spends off `effort`. */
enum search_result pattern_search(const struct pattern *pattern, struct bytes text, int64_t *effort);
/* NULL is allowed. */
void pattern_free(struct pattern *pattern);
