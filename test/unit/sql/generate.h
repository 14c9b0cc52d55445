/* Seeded random SQL for the property tests. */
#pragma once

#include "util/buffer.h"

/* Two streams of choices: `shape` picks what a fingerprint keeps, and `surface` what it should ignore. */
struct choices {
    unsigned shape[1];
    unsigned surface[1];
};

/* Appends one to three statements, most of them valid, under every kind of quoting and comment. */
void generate_statements(struct buffer *out, struct choices choices);
/* Appends SQL's words in no order. `surface` also picks how often list items repeat. */
void generate_jumble(struct buffer *out, struct choices choices);
/* Appends fragments of quotes, comments, numbers and operators, run together. */
void generate_fragments(struct buffer *out, unsigned seed);
