/* The SQL that turns the state of one session into that of another. All of it is ASCII and qualified with
 * pg_catalog, so it means the same under any client's encoding, search_path and string syntax. */
#pragma once

#include "session/settings.h"

/* Receives each statement. A `constant` one is a string literal, the same pointer every time. */
struct script {
    void (*run)(struct script *script, const char *sql, bool constant);
};

/* Undoes everything that a client can have done to a backend, apart from preparing statements. */
void script_scrub(struct script *script);
/* No reset undoes setseed(), after which the next client's random() could be foretold. */
void script_reseed(struct script *script);
/* Settings go before the role, which may lack the right to set them; with `identity_first`, after it,
 * as it may be the role that has the right. */
void script_change_settings(struct script *script, const struct settings *held, const struct settings *wanted,
                            bool identity_first);
/* After a RESET of `name` (NULL: RESET ALL), puts back the `defaults` that it should have left. */
void script_restore_defaults(struct script *script, const struct settings *defaults, const char *name,
                             bool local);
/* Changes the settings that affect parsing, until the transaction ends. */
void script_switch_parsing(struct script *script, const struct settings *from, const struct settings *to);

void sql_put_literal(struct buffer *sql, struct bytes text);
/* For a name in the connection's own encoding. */
void sql_put_identifier(struct buffer *sql, const char *name);
