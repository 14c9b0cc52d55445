/* Finds the right name that a misspelt word is closest to. */
#pragma once

#include <stddef.h>

/*  Start with only `word` set. */
struct nearest {
    const char *word;
    const char *name; /* NULL while nothing is close */
    size_t distance;
    char hint[96]; /* "" or `; did you mean "name"?` */
};

void nearest_consider(struct nearest *nearest, const char *name);
