/* What a check tells on standard output. */
#pragma once

#include "admin/check.h"

enum severity {
    FINDING_OK,
    FINDING_NOTE,
    FINDING_WARNING,
    FINDING_ERROR,
    SEVERITIES,
};

struct findings {
    unsigned counts[SEVERITIES];
};

/* Prints it at once. `remedy` may be NULL. */
void finding(struct findings *findings, enum severity severity, const char *remedy, const char *format, ...)
    PRINTF_LIKE(4);
/* Prints the last line. */
enum check_result findings_sum_up(const struct findings *findings);
