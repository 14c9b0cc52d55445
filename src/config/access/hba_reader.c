/* The HBA file. A line that is not understood is an error: skipping a `reject` would let its clients in. */
#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "hba_rules.h"
#include "ldap_reader.h"
#include "snapshot.h"
#include "text.h"

#define METHODS "trust, reject, password, md5, scram-sha-256, cert, peer, ldap, pam or passthrough"

struct line {
    const struct config_settings *settings;
    struct hba_rules *rules;
    struct place place;
    struct tokens tokens;
    struct hba_rule rule;
};

/* Gives false. */
#define REFUSE(at, format, ...)                                                                  \
    (report_error((at)->place, "could not parse hba config line %zu: " format, (at)->place.line, \
                  __VA_ARGS__),                                                                  \
     false)

static bool ends_early(struct line *line, const char *missing)
{
    if (line->tokens.unclosed)
        return REFUSE(line, "%s", UNCLOSED_QUOTE);
    return REFUSE(line, "it ends before the %s", missing);
}

static bool take(struct line *line, const char *what, struct token *token)
{
    if (!tokens_next(&line->tokens, token))
        return ends_early(line, what);
    return !token->in_list || REFUSE(line, "the %s cannot be a list", what);
}

static bool read_type(struct line *line)
{
    static const struct {
        const char *name;
        unsigned transports;
    } types[] = {
        {"local", OVER_UNIX_SOCKET},
        {"host", OVER_PLAIN_TCP | OVER_TLS},
        {"hostssl", OVER_TLS},
        {"hostnossl", OVER_PLAIN_TCP},
    };
    struct token token;
    if (!take(line, "connection type", &token))
        return false;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcasecmp(token.text, types[i].name) == 0) {
            line->rule.transports = types[i].transports;
            return true;
        }
    }
    if (is_one_of(token.text, "hostgssenc hostnogssenc include include_if_exists include_dir"))
        return REFUSE(line, "%s is not supported", token.text);
    return REFUSE(line, "expected local, host, hostssl or hostnossl, not \"%s\"", quotable(token.text));
}

static bool read_names(struct line *line, struct column *column, uint32_t *set)
{
    return column_read_field(column, &line->tokens, line->place, set) ||
           ends_early(line, column->of_databases ? "database" : "user");
}

static bool read_prefix_length(struct line *line, const char *text)
{
    long most = line->rule.family == AF_INET ? 32 : 128;
    char *end;
    long bits = strtol(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end != '\0' || bits > most)
        return REFUSE(line, "expected a number from 0 to %ld after the address's /", most);
    for (long bit = 0; bit < bits; bit++)
        line->rule.mask.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
    return true;
}

static bool read_mask(struct line *line)
{
    struct token token;
    return take(line, "mask", &token) &&
           (inet_pton(line->rule.family, token.text, line->rule.mask.bytes) == 1 ||
            REFUSE(line, "the address needs a mask of its own family, such as /%d for one host",
                   line->rule.family == AF_INET ? 32 : 128));
}

static void clear_host_bits(struct line *line)
{
    struct hba_rule *rule = &line->rule;
    union ip written = rule->network;
    for (size_t i = 0; i < COUNT_OF(written.words); i++)
        rule->network.words[i] &= rule->mask.words[i];
    char text[INET6_ADDRSTRLEN];
    if (memcmp(written.bytes, rule->network.bytes, sizeof written.bytes) != 0)
        report_warning(line->place, "the address has bits outside its mask; the rule covers the network %s",
                       inet_ntop(rule->family, rule->network.bytes, text, sizeof text));
}

static bool read_address(struct line *line)
{
    struct hba_rule *rule = &line->rule;
    struct token token;
    if (!take(line, "address", &token))
        return false;
    if (is_one_of(token.text, "all"))
        return true;
    if (is_one_of(token.text, "samehost samenet"))
        return REFUSE(line, "%s is not supported; write the addresses", token.text);

    size_t length = strcspn(token.text, "/");
    char *address = xmemdup(token.text, length);
    rule->family = strchr(address, ':') != NULL ? AF_INET6 : AF_INET;
    bool valid = inet_pton(rule->family, address, rule->network.bytes) == 1;
    free_secret(address);
    if (!valid)
        return REFUSE(line, "expected all or an IP address, not \"%s\"; host names are not supported",
                      quotable(token.text));
    if (!(token.text[length] == '/' ? read_prefix_length(line, token.text + length + 1) : read_mask(line)))
        return false;
    clear_host_bits(line);
    return true;
}

static bool read_method(struct line *line)
{
    static const enum auth_type methods[] = {AUTH_TRUST, AUTH_REJECT, AUTH_PLAIN, AUTH_MD5, AUTH_SCRAM,
                                             AUTH_CERT,  AUTH_PEER,   AUTH_LDAP,  AUTH_PAM, AUTH_PASSTHROUGH};
    struct token token;
    if (!take(line, "method", &token))
        return false;
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strcasecmp(token.text, methods[i] == AUTH_PLAIN ? "password" : auth_type_name(methods[i])) == 0) {
            line->rule.method.type = methods[i];
            return auth_type_is_built(methods[i]) ||
                   REFUSE(line, "this pgcarpool was built without %s", auth_type_name(methods[i]));
        }
    }
    return REFUSE(line, "the method \"%s\" is not supported; expected " METHODS "%s", quotable(token.text),
                  line->rule.transports == OVER_UNIX_SOCKET ? " (a local rule has no address)" : "");
}

static bool read_ldap_options(struct line *line)
{
    struct hba_rule *rule = &line->rule;
    size_t errors = line->place.diagnostics->errors;
    rule->own_ldap = ldap_options_read(&line->tokens, line->place);
    rule->method.ldap = rule->own_ldap != NULL ? rule->own_ldap : line->rules->default_ldap;
    if (line->place.diagnostics->errors > errors)
        return false;
    return rule->method.ldap != NULL ||
           REFUSE(line, "%s", "ldap needs options, here or in auth_ldap_options");
}

static bool read_map(struct line *line, const char *name)
{
    struct hba_method *method = &line->rule.method;
    if (method->map != NULL)
        return REFUSE(line, "%s", "a rule can have only one map");
    method->map = ident_map_name(line->rules, name);
    if (method->map == NULL)
        return REFUSE(line, "the map \"%s\" is not in auth_ident_file%s", quotable(name),
                      line->settings->auth_ident_file == NULL ? ", which is not set" : "");
    if (method->type != AUTH_CERT && method->type != AUTH_PEER)
        report_warning(line->place, "a map has an effect only with cert and peer");
    return true;
}

static bool read_options(struct line *line)
{
    if (line->rule.method.type == AUTH_LDAP)
        return read_ldap_options(line);
    for (struct token token; tokens_next(&line->tokens, &token);) {
        if (*token.text == ';')
            return REFUSE(line, "%s", "after a rule, a comment starts with #");
        if (strncasecmp(token.text, "clientcert=", strlen("clientcert=")) == 0)
            return REFUSE(line, "%s",
                          "clientcert is not supported; use the method cert, or client_tls_sslmode");
        if (strncasecmp(token.text, "map=", strlen("map=")) != 0)
            return REFUSE(line, "%s",
                          "the only option supported after this method is map=NAME, without blanks");
        if (!read_map(line, token.text + strlen("map=")))
            return false;
    }
    return !line->tokens.unclosed || REFUSE(line, "%s", UNCLOSED_QUOTE);
}

static void warn_if_hopeless(const struct line *line)
{
    const struct hba_rule *rule = &line->rule;
    if (rule->method.type == AUTH_PEER && rule->transports != OVER_UNIX_SOCKET)
        report_warning(line->place, "the rule admits nobody: peer works only on a local rule");
    if (rule->method.type == AUTH_CERT &&
        ((rule->transports & OVER_TLS) == 0 || line->settings->client_tls_sslmode == SSLMODE_DISABLE ||
         line->settings->client_tls_ca_file == NULL))
        report_warning(line->place, "the rule admits nobody: cert needs TLS and client_tls_ca_file");
}

static void read_rule(struct line *line)
{
    struct hba_rules *rules = line->rules;
    struct hba_rule *rule = &line->rule;
    const char *text = line->tokens.unread;
    if (text[strlen(text) - 1] == '\\' && strchr(text, '#') == NULL) {
        (void)REFUSE(line, "%s", "a rule cannot be continued on the next line");
        return;
    }
    if (!read_type(line) || !read_names(line, &rules->databases, &rule->databases) ||
        !read_names(line, &rules->users, &rule->users) ||
        (rule->transports != OVER_UNIX_SOCKET && !read_address(line)) || !read_method(line) ||
        !read_options(line))
        return;
    warn_if_hopeless(line);
    rule->method.line = line->place.line;
    rules->rules = array_grown(rules->rules, rules->count, sizeof *rule);
    rules->rules[rules->count++] = *rule;
}

struct hba_rules *hba_rules_read(const struct builder *builder)
{
    const struct config_settings *settings = &builder->config->settings;
    struct hba_rules *rules = xcalloc(1, sizeof *rules);
    atomic_init(&rules->references, 1);
    rules->databases.of_databases = true;
    rules->default_ldap = ldap_options_copy(builder->config->ldap);
    if (settings->auth_ident_file != NULL)
        ident_read(rules, builder);

    struct text_file file;
    const char *problem = text_file_read(&file, settings->auth_hba_file, builder->source.diagnostics);
    if (problem != NULL) {
        report_error(builder_place_of(builder, "auth_hba_file"), "cannot read auth_hba_file \"%s\": %s",
                     settings->auth_hba_file, problem);
        return rules;
    }
    for (char *text; (text = text_file_next_line(&file)) != NULL;)
        read_rule(&(struct line){settings, rules, file.place, {text, .has_comments = true}});
    text_file_free(&file);
    return rules;
}

struct hba_rules *hba_rules_retain(struct hba_rules *rules)
{
    if (rules != NULL)
        add_reference(&rules->references);
    return rules;
}

void hba_rules_release(struct hba_rules *rules)
{
    if (rules == NULL || !drop_reference(&rules->references))
        return;
    for (size_t i = 0; i < rules->count; i++)
        ldap_options_free(rules->rules[i].own_ldap);
    free(rules->rules);
    column_free(&rules->databases);
    column_free(&rules->users);
    ident_free(rules);
    ldap_options_free(rules->default_ldap);
    free(rules);
}
