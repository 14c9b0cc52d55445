/* What PostgreSQL's own functions and settings, and those of its contrib modules, are known to do. */
#pragma once

#include "lexer.h"

/* False if the function is not listed. set_config and current_setting are, at their worst. */
bool builtin_effects(const char *name, uint32_t *effects);
/* For a function in C that is not immutable. `library` and `symbol` are pg_proc's probin and prosrc. */
uint32_t library_effects(const char *library, const char *symbol);

/* Whether a function that is not immutable depends on nothing but its arguments, settings and definitions. */
bool builtin_is_steady(const char *name);
bool library_is_steady(const char *library);

/* Whether the setting's value on a shared connection may not be the client's. Any case is allowed. */
bool setting_is_backend_bound(struct bytes name);

/* The setting that a literal plainly names, or NULL data. This is all that a verdict may depend on, since
 * it is all that the fingerprint keeps. */
static inline struct bytes setting_named_by(const struct token *literal)
{
    if (literal->kind != TOKEN_STRING || literal->encoded || literal->size > UINT8_MAX)
        return (struct bytes){NULL, 0};
    return token_contents(literal);
}
