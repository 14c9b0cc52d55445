/* Sets of run-time parameters: what a client has set, what a server holds, what either has reported.
 * They are immutable and interned, so equal sets are the same pointer. NULL is the empty set. Functions
 * that make a set return a new reference. Names are compared without regard to case. */
#pragma once

#include "util/buffer.h"

#define APPLICATION_NAME "application_name"
#define SESSION_AUTHORIZATION "session_authorization"
#define ROLE "role"
#define READ_ONLY_DEFAULT "default_transaction_read_only"
#define IN_HOT_STANDBY "in_hot_standby"

struct settings;

struct setting {
    const char *name;
    const char *value;
};

const struct settings *settings_ref(const struct settings *settings);
void settings_unref(const struct settings *settings);
/* Stores a new reference in `slot` and drops the one that was there. */
void settings_replace(const struct settings **slot, const struct settings *fresh);

/* Start with a zeroed `setting`. Returns false after the last one. */
bool settings_next(const struct settings *settings, struct setting *setting);
const char *settings_get(const struct settings *settings, const char *name);
/* The name as the set has it, or NULL. */
const char *settings_spelling(const struct settings *settings, const char *name);
size_t settings_size(const struct settings *settings);

/* A NULL value removes the name. */
const struct settings *settings_with(const struct settings *settings, const char *name, const char *value);
const struct settings *settings_merge(const struct settings *base, const struct settings *overrides);

/* Equal, but perhaps for application_name. */
bool settings_alike(const struct settings *a, const struct settings *b);
/* What that compares. */
struct bytes settings_likeness(const struct settings *settings);
/* Differs between sets under which a statement's text can mean different things. */
uint64_t settings_parse_context(const struct settings *settings);
/* It is part of that context. */
bool setting_shapes_statements(const char *name);
bool setting_is_custom(const char *name);
/* The role and the session authorization, which RESET ALL leaves alone. */
bool setting_is_identity(const char *name);
/* The settings that PostgreSQL accepts only in a startup packet, and all the others. */
const struct settings *settings_backend_options(const struct settings *settings);
const struct settings *settings_without_backend_options(const struct settings *settings);

/* All zeroes is an empty builder. The last value added for a name wins; NULL removes it. */
struct settings_builder {
    struct buffer entries;
    size_t count;
};

void settings_add(struct settings_builder *builder, const char *name, const char *value);
void settings_add_lower_case(struct settings_builder *builder, const char *name, const char *value);
void settings_add_all(struct settings_builder *builder, const struct settings *settings);
/* Both empty the builder. */
const struct settings *settings_build(struct settings_builder *builder);
void settings_builder_free(struct settings_builder *builder);

/* Walks over the differences between two sets. */
struct settings_diff {
    const struct settings *sets[2];
    struct setting next[2];
    bool more[2];
};

struct settings_diff settings_diff(const struct settings *before, const struct settings *after_change);
/* Gives the later value, or NULL for a name that is gone. Returns false after the last change. */
bool settings_next_change(struct settings_diff *diff, struct setting *change);

/* Appends a ParameterStatus for each value of `current` that `known` lacks. */
void settings_put_changes(struct buffer *out, const struct settings *known, const struct settings *current);
