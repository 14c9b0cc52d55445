/* What the ini, YAML and URL readers share: they find names and values, and the builder judges them. */
#pragma once

#include "keys.h"

enum section {
    SECTION_SETTINGS,
    SECTION_DATABASES,
    SECTION_USERS,
    SECTION_PEERS,
    SECTION_RULES,
    SECTION_UNKNOWN,
};

struct builder {
    struct config *config;
    struct place source;  /* the main file or the URL, as a whole */
    struct place *places; /* where each setting got its value, by row; owns the file names */
    size_t earlier_errors;
    bool has_settings_section;
};

/* A database, a user, a peer or a rule that is being read. */
struct entry {
    const struct key_table *keys;
    void *record;
    struct place place;
    bool after_secret;
};

void builder_start(struct builder *builder, const char *source, struct config_diagnostics *diagnostics);
/* Starts from a running snapshot instead of the defaults. */
void builder_derive(struct builder *builder, const struct config *running, const char *source,
                    struct config_diagnostics *diagnostics);
bool builder_failed(const struct builder *builder);
/* Checks the whole, reads the files that the settings name, and ends the builder. Returns NULL if there was
 * any error. */
struct config *builder_finish(struct builder *builder, const struct config *running,
                              enum config_auth_file auth_file);
/* The same for a derived snapshot, which reads only the files that the changed setting bears on. */
struct config *builder_finish_derived(struct builder *builder, const struct config *running,
                                      const char *changed);

enum section builder_section(struct builder *builder, struct place place, const char *name);
/* Returns the key if the value was taken. */
const struct key *builder_set(struct builder *builder, struct place place, const char *name,
                              const char *value);
/* For a URL, where what the query says under our own names wins over all else. */
void builder_set_unless_given(struct builder *builder, const char *name, const char *value);
/* Where the named setting was given, or else the source. */
struct place builder_place_of(const struct builder *builder, const char *name);
/* Where an entry was written, or the source if that only changes a setting. */
struct place builder_place_at(const struct builder *builder, const struct config_origin *origin);

/* Starts an entry in any section but the settings. Returns false if its contents are to be skipped. */
bool entry_start(struct entry *entry, struct builder *builder, enum section section, struct place place,
                 const char *name);
void entry_set(struct entry *entry, struct place place, const char *name, const char *value);
/* Reads `key=value key='value'`, destroying the text. */
void entry_set_pairs(struct entry *entry, struct place place, char *pairs);
void entry_finish(struct entry *entry);

void read_ini(struct builder *builder);
void read_yaml(struct builder *builder);

bool auth_type_is_built(enum auth_type type);
/* Reports settings and database keys that contradict each other. */
void check_settings(const struct builder *builder);
/* For a snapshot that is otherwise finished. */
void warn_of_dead_ends(const struct builder *builder);
