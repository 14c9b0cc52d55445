#include "ldap_names.h"

#include "util/buffer.h"

#define PLACEHOLDER "$username"

static char *finish(struct buffer *text)
{
    char *copy = xstrdup(buffer_string(text));
    buffer_free(text);
    return copy;
}

char *directory_uri(const struct ldap_options *options, const char *host)
{
    const char *scheme = options->ldaps ? "ldaps" : "ldap";
    const char *colon = strrchr(host, ':');
    if (host[0] != '[' && colon != strchr(host, ':'))
        return xasprintf("%s://[%s]:%d", scheme, host, options->port);
    if (colon != NULL && strchr(colon, ']') == NULL)
        return xasprintf("%s://%s", scheme, host);
    return xasprintf("%s://%s:%d", scheme, host, options->port);
}

char *directory_dn(const struct ldap_options *options, const char *user)
{
    const char *prefix = options->prefix ? options->prefix : "";
    /* Active Directory also takes DOMAIN\name and name@domain, which are not DNs and have no escapes. */
    bool is_dn = strchr(prefix, '=') != NULL;
    struct buffer dn = {0};
    buffer_append_bytes(&dn, bytes_of(prefix));
    for (const char *at = user; *at != '\0'; at++) {
        /* RFC 4514's special characters, and the blanks that parsers trim. */
        if (is_dn && ((unsigned char)*at <= ' ' || strchr("\"#+,;<=>\\", *at) != NULL))
            buffer_printf(&dn, "\\%02X", (unsigned)*at);
        else
            buffer_append(&dn, at, 1);
    }
    buffer_append_bytes(&dn, bytes_of(options->suffix ? options->suffix : ""));
    return finish(&dn);
}

bool directory_can_search_for(const char *user)
{
    return strpbrk(user, "*()\\/") == NULL;
}

char *directory_filter(const struct ldap_options *options, const char *user)
{
    if (options->search_filter == NULL)
        return xasprintf("(%s=%s)", options->search_attribute, user);
    struct buffer filter = {0};
    const char *rest = options->search_filter;
    for (const char *found; (found = strstr(rest, PLACEHOLDER)) != NULL; rest = found + strlen(PLACEHOLDER))
        buffer_printf(&filter, "%.*s%s", (int)(found - rest), rest, user);
    buffer_append_bytes(&filter, bytes_of(rest));
    return finish(&filter);
}
