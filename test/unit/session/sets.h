/* Sets of settings, written as "name=value;name=value". */
#pragma once

#include "../testing.h"
#include "session/settings.h"

/* Owned by the fixture, until sets_release. */
const struct settings *set_of(const char *text);
/* Hands a new reference to the fixture. */
const struct settings *kept(const struct settings *settings);
void sets_release(void);
/* Valid until the next call. */
const char *set_text(const struct settings *settings);

#define assert_set(settings, text) assert_string_equal(set_text(settings), text)
