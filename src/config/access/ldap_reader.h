/* Reading LDAP options. No message quotes a value. */
#pragma once

#include "config/ldap_options.h"
#include "report.h"
#include "tokens.h"

/* Takes all the remaining tokens. Returns NULL if there are none, or if they were reported as wrong. */
struct ldap_options *ldap_options_read(struct tokens *tokens, struct place place);
/* NULL is allowed in both. */
struct ldap_options *ldap_options_copy(const struct ldap_options *options);
void ldap_options_free(struct ldap_options *options);
/* A copy of valid options that is fit to be shown. */
char *ldap_options_without_password(const char *text);
