/* A rule's PCRE2 pattern, searched for with a bounded effort. */
#pragma once

#include "report.h"
#include "util/bytes.h"

enum search_result {
    PATTERN_ABSENT,
    PATTERN_FOUND,
    PATTERN_UNDECIDED, /* the search ran into its limit */
};

/* Returns NULL after reporting why. */
struct pattern *pattern_compile(const char *source, struct place place);
/* From any thread. */
enum search_result pattern_search(const struct pattern *pattern, struct bytes text);
/* NULL is allowed. */
void pattern_free(struct pattern *pattern);
