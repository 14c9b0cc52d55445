/* The users of auth_file, and a URL's. Snapshots share a list for as long as it would come out the same. */
#pragma once

#include "builder.h"

/* Gives the builder's snapshot its list. */
void user_list_read(const struct builder *builder, enum config_auth_file need);
/* Gives `config` the list of `other`. */
void user_list_share(struct config *config, const struct config *other);
/* NULL is allowed. */
void user_list_release(struct user_list *list);

/* The auth_file that is in use, or NULL. */
const char *user_list_path(const struct config_settings *settings);
bool user_list_is_empty(const struct user_list *list);
/* Whether it is a password, and neither empty nor a hash of one. */
bool is_plain_secret(const char *secret);
