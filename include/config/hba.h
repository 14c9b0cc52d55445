/* The rules of auth_hba_file and the maps of auth_ident_file. */
#pragma once

#include <stdint.h>

#include "config/config.h"

struct hba_login {
    const char *database;
    const char *user;
    int family;        /* AF_UNIX, AF_INET or AF_INET6 */
    const uint8_t *ip; /* in network order */
    bool encrypted;
    bool physical_replication;
};

struct hba_method {
    enum auth_type type;
    const char *map;                 /* or NULL */
    const struct ldap_options *ldap; /* for AUTH_LDAP: the rule's own, or else auth_ldap_options */
    size_t line;
};

/* Of the first rule that matches, or NULL. */
const struct hba_method *hba_match(const struct config *config, const struct hba_login *login);
bool hba_has_method(const struct config *config, enum auth_type type);
/* Whether the system user or certificate name may log in as `user`. A NULL map asks for equal names. */
bool ident_allows(const struct config *config, const char *map, const char *system_name, const char *user);
