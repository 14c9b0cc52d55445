/* Making lists of names. */
#pragma once

#include "config/values.h"

/* A name ends at any of the separators, unless it is in quotes. Returns NULL, or what is wrong with the text,
 * and then the list is unchanged. */
const char *name_list_parse(struct name_list *list, const char *text, const char *separators);
/* Fills an empty list with the trimmed parts, empty ones too, and leaves its `text` NULL. */
void name_list_split_at_commas(struct name_list *list, const char *text);
/* Replaces the list with copies of the names. */
void name_list_set(struct name_list *list, char *const *names, size_t count);
/* Keeps the way that the names were written. */
void name_list_set_text(struct name_list *list, const char *text);
bool name_list_equal(const struct name_list *a, const struct name_list *b);
void name_list_free(struct name_list *list);
