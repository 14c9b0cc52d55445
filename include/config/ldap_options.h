/* How to check a password against a directory. Checked when it is read. Texts are NULL unless given. */
#pragma once

#include <stdbool.h>

struct ldap_options {
    char *servers; /* blank-separated; NULL to ask DNS for those of the base DN's domain */
    int port;      /* never 0 */
    bool ldaps;
    bool start_tls;

    /* Without a base DN, the user's DN is the name between these two. */
    char *prefix;
    char *suffix;

    /* With one, it is searched for. */
    char *base_dn;
    char *bind_dn;
    char *bind_password;
    char *search_attribute; /* exactly one of these two is set */
    char *search_filter;    /* with $username in it */
    enum search_scope {
        SEARCH_SUBTREE,
        SEARCH_ONE_LEVEL,
        SEARCH_BASE,
    } scope;
};
