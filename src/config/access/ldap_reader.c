#include "ldap_reader.h"

#include <stdint.h>
#include <stdlib.h>
#ifdef HAVE_LDAP
#include <ldap.h>
#endif

#include "nearest.h"
#include "text.h"
#include "util/buffer.h"

#define PASSWORD_OPTION "ldapbindpasswd"
#define QUOTING_HINT "a value with blanks or commas goes in double quotes"

enum {
    PLAIN_PORT = 389,
    TLS_PORT = 636
};

static void replace(char **field, const char *value)
{
    free_secret(*field);
    *field = value != NULL && *value != '\0' ? xstrdup(value) : NULL;
}

/* Each of the next four returns NULL, or what it expected. */

static const char *read_port(struct ldap_options *options, const char *value)
{
    char *end;
    long port = strtol(value, &end, 10);
    if (*end != '\0' || port < 1 || port > UINT16_MAX)
        return "a number from 1 to 65535";
    options->port = (int)port;
    return NULL;
}

static const char *read_scheme(struct ldap_options *options, const char *value)
{
    options->ldaps = is_one_of(value, "ldaps");
    return is_one_of(value, "ldap ldaps") ? NULL : "ldap or ldaps";
}

static const char *read_tls(struct ldap_options *options, const char *value)
{
    options->start_tls = is_one_of(value, "1 on true yes");
    return options->start_tls || is_one_of(value, "0 off false no") ? NULL : "1 or 0";
}

static const char *read_url(struct ldap_options *options, const char *value)
{
#ifdef HAVE_LDAP
    static const char expected[] = "ldap[s]://host[:port]/basedn[?attribute[?scope[?filter]]]";
    LDAPURLDesc *url;
    if (ldap_url_parse(value, &url) != LDAP_URL_SUCCESS)
        return expected;
    replace(&options->servers, url->lud_host);
    replace(&options->base_dn, url->lud_dn);
    if (url->lud_attrs != NULL)
        replace(&options->search_attribute, url->lud_attrs[0]);
    if (url->lud_filter != NULL)
        replace(&options->search_filter, url->lud_filter);
    options->port = url->lud_port;
    options->scope = url->lud_scope == LDAP_SCOPE_BASE       ? SEARCH_BASE
                     : url->lud_scope == LDAP_SCOPE_ONELEVEL ? SEARCH_ONE_LEVEL
                                                             : SEARCH_SUBTREE;
    /* Credentials, before the host or in an extension, would be ignored and shown. */
    bool usable = read_scheme(options, url->lud_scheme) == NULL && url->lud_exts == NULL &&
                  url->lud_port > 0 && url->lud_port <= UINT16_MAX &&
                  (url->lud_host == NULL || strchr(url->lud_host, '@') == NULL);
    ldap_free_urldesc(url);
    return usable ? NULL : expected;
#else
    (void)options;
    (void)value;
    return "a build of pgcarpool with LDAP";
#endif
}

static const struct ldap_key {
    const char *name;
    size_t offset; /* of a text, if there is no `read` */
    const char *(*read)(struct ldap_options *options, const char *value);
    bool may_be_empty;
} keys[] = {
    {"ldapserver", offsetof(struct ldap_options, servers)},
    {"ldapport", .read = read_port},
    {"ldapscheme", .read = read_scheme},
    {"ldaptls", .read = read_tls},
    {"ldapurl", .read = read_url},
    {"ldapprefix", offsetof(struct ldap_options, prefix), .may_be_empty = true},
    {"ldapsuffix", offsetof(struct ldap_options, suffix), .may_be_empty = true},
    {"ldapbasedn", offsetof(struct ldap_options, base_dn)},
    {"ldapbinddn", offsetof(struct ldap_options, bind_dn)},
    {PASSWORD_OPTION, offsetof(struct ldap_options, bind_password)},
    {"ldapsearchattribute", offsetof(struct ldap_options, search_attribute)},
    {"ldapsearchfilter", offsetof(struct ldap_options, search_filter)},
};

static char **text_field(struct ldap_options *options, const struct ldap_key *key)
{
    return (char **)(void *)((char *)options + key->offset);
}

/* The value, if the option has that name. */
static const char *value_of(const char *option, const char *name)
{
    size_t length = strlen(name);
    return strncasecmp(option, name, length) == 0 && option[length] == '=' ? option + length + 1 : NULL;
}

/* The option is not quoted, as it may be the rest of a password. */
static void report_unknown(struct place place, const char *option, const struct ldap_key *previous)
{
    char *name = xmemdup(option, strcspn(option, "="));
    struct nearest nearest = {.word = name};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        nearest_consider(&nearest, keys[i].name);
    report_error(place, "expected an LDAP option as name=value%s%s%s", previous != NULL ? " after " : "",
                 previous != NULL ? previous->name : "",
                 nearest.name != NULL ? nearest.hint : "; " QUOTING_HINT);
    free_secret(name);
}

/* Returns its key, or NULL after reporting an error. */
static const struct ldap_key *read_option(struct ldap_options *options, struct place place,
                                          const char *option, const struct ldap_key *previous)
{
    for (const struct ldap_key *key = keys; key < keys + COUNT_OF(keys); key++) {
        const char *value = value_of(option, key->name);
        if (value == NULL)
            continue;
        if (key->read == NULL) {
            char **field = text_field(options, key);
            replace(field, value);
            if (*field == NULL && key->may_be_empty)
                *field = xstrdup("");
            return key;
        }
        const char *expected = key->read(options, value);
        if (expected == NULL)
            return key;
        report_error(place, "invalid value for %s: expected %s", key->name, expected);
        return NULL;
    }
    report_unknown(place, option, previous);
    return NULL;
}

static const char *contradiction(const struct ldap_options *options)
{
    bool binds_directly = options->prefix != NULL || options->suffix != NULL;
    bool searches = options->base_dn != NULL || options->bind_dn != NULL || options->bind_password != NULL ||
                    options->search_attribute != NULL || options->search_filter != NULL;
    if (binds_directly && searches)
        return "ldapprefix and ldapsuffix cannot be mixed with the options of a search, such as ldapbasedn";
    if (!binds_directly && options->base_dn == NULL)
        return "LDAP needs ldapbasedn, ldapprefix or ldapsuffix";
    if (binds_directly && options->servers == NULL)
        return "LDAP needs ldapserver, unless there is an ldapbasedn to find it by";
    if (options->search_attribute != NULL && options->search_filter != NULL)
        return "ldapsearchattribute cannot be used with ldapsearchfilter";
    if (options->ldaps && options->start_tls)
        return "ldaptls=1 cannot be used with the scheme ldaps, which is encrypted from the start";
    return NULL;
}

static void fill_in_defaults(struct ldap_options *options)
{
    if (options->port == 0)
        options->port = options->ldaps ? TLS_PORT : PLAIN_PORT;
    if (options->base_dn != NULL && options->search_filter == NULL && options->search_attribute == NULL)
        options->search_attribute = xstrdup("uid");
}

struct ldap_options *ldap_options_read(struct tokens *tokens, struct place place)
{
    struct ldap_options *options = xcalloc(1, sizeof *options);
    const struct ldap_key *last = NULL;
    for (struct token token; tokens_next(tokens, &token);) {
        last = read_option(options, place, token.text, last);
        if (last == NULL)
            break;
    }
    const char *problem = tokens->unclosed ? UNCLOSED_QUOTE : last != NULL ? contradiction(options) : NULL;
    if (problem != NULL)
        report_error(place, "%s", problem);
    if (problem != NULL || last == NULL) {
        ldap_options_free(options);
        return NULL;
    }
    if (options->search_filter != NULL && strstr(options->search_filter, "$username") == NULL)
        report_warning(place, "ldapsearchfilter has no $username, so it finds the same entry for every user");
    fill_in_defaults(options);
    return options;
}

struct ldap_options *ldap_options_copy(const struct ldap_options *options)
{
    if (options == NULL)
        return NULL;
    struct ldap_options *copy = xmalloc(sizeof *copy);
    *copy = *options;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (keys[i].read == NULL)
            *text_field(copy, &keys[i]) = xstrdup(*text_field(copy, &keys[i]));
    }
    return copy;
}

void ldap_options_free(struct ldap_options *options)
{
    for (size_t i = 0; options != NULL && i < COUNT_OF(keys); i++) {
        if (keys[i].read == NULL)
            free_secret(*text_field(options, &keys[i]));
    }
    free(options);
}

char *ldap_options_without_password(const char *text)
{
    char *copy = xstrdup(text);
    struct tokens tokens = {.unread = copy};
    struct buffer shown = {0};
    const char *kept = text;
    for (struct token token; tokens_next(&tokens, &token);) {
        if (value_of(token.text, PASSWORD_OPTION) == NULL)
            continue;
        buffer_append(&shown, kept, (size_t)(text + (token.text - copy) - kept));
        kept = text + (tokens.unread - copy);
        buffer_printf(&shown, PASSWORD_OPTION "=********%s", *kept != '\0' ? " " : "");
    }
    char *result = xasprintf("%s%s", buffer_string(&shown), kept);
    buffer_free(&shown);
    explicit_bzero(copy, strlen(text));
    free(copy);
    return result;
}
