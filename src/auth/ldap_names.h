/* The texts of an LDAP request. A user's name stays a value in each. The caller frees the results. */
#pragma once

#include "config/ldap_options.h"

/* `host` is a name or an address, and may bring a port of its own. */
char *directory_uri(const struct ldap_options *options, const char *host);
/* What a simple bind logs in as. */
char *directory_dn(const struct ldap_options *options, const char *user);
bool directory_can_search_for(const char *user);
/* Only for a name that can be searched for. */
char *directory_filter(const struct ldap_options *options, const char *user);
