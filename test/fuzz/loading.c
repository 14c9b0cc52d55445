#include "loading.h"

#include <ctype.h>
#include <sys/socket.h>

#include "../../src/config/keys.h"
#include "../../src/config/value.h"
#include "config/hba.h"
#include "config/rules.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static void describe_record(struct buffer *out, const struct key_table *table, const char *name,
                            const void *record)
{
    buffer_printf(out, "[%s]\n", name);
    for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
        char scratch[VALUE_SCRATCH_SIZE];
        const char *value =
            *key_flag(key, record) ? value_format(key, key_field(key, record), scratch) : NULL;
        if (value != NULL)
            buffer_printf(out, "%s=<%s>\n", key->name, value);
    }
}

struct listing {
    struct buffer *out;
    const struct config *config;
};

static void describe_user(void *context, const char *name)
{
    const struct listing *listing = context;
    const char *secret = config_secret(listing->config, name);
    if (secret != NULL)
        buffer_printf(listing->out, "<%s> has <%s>\n", name, secret);
    if (config_user(listing->config, name) != NULL)
        describe_record(listing->out, &user_keys, name, config_user(listing->config, name));
}

static void describe_access(struct buffer *out, const struct config *config)
{
    static const char *const names[] = {"app", "admin", "pgbouncer"};
    static const uint8_t loopback[16] = {127, 0, 0, 1}, private[16] = {10, 1, 2, 3}, six[16] = {[15] = 1};
    static const struct way {
        const uint8_t *ip;
        int family;
        bool encrypted, replication;
    } ways[] = {{NULL, AF_UNIX}, {loopback, AF_INET}, {private, AF_INET, true}, {six, AF_INET6, false, true}};
    for (size_t i = 0; i < COUNT_OF(ways) * COUNT_OF(names); i++) {
        const struct way *way = &ways[i / COUNT_OF(names)];
        struct hba_login login = {
            names[i % COUNT_OF(names)], names[i % 2], way->family, way->ip, way->encrypted, way->replication};
        const struct hba_method *method = hba_match(config, &login);
        if (method != NULL)
            buffer_printf(out, "login %zu: %s, root %d\n", i, auth_type_name(method->type),
                          ident_allows(config, method->map, "root", login.user));
    }
}

void describe_config(struct buffer *out, const struct config *config)
{
    describe_record(out, &setting_keys, "settings", &config->settings);
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;)
        describe_record(out, &database_keys, entry->name, entry);
    if (config->fallback != NULL)
        describe_record(out, &database_keys, "*", config->fallback);
    for (const struct config_peer *peer = NULL; (peer = config_next_peer(config, peer)) != NULL;)
        describe_record(out, &peer_keys, "peer", peer);
    for (size_t i = 0; i < config->rule_count; i++) {
        rule_describe(out, &config->rules[i], RULE_CONDITIONS);
        rule_describe(out, &config->rules[i], RULE_ACTIONS);
    }
    config_each_user_name(config, describe_user, &(struct listing){out, config});
    if (config->hba != NULL)
        describe_access(out, config);
}

void describe_outcome(struct buffer *out, const struct config *config, struct config_diagnostics *diagnostics)
{
    expect((config == NULL) == (diagnostics->errors > 0));
    for (size_t i = 0; i < diagnostics->count; i++) {
        for (const char *c = diagnostics->items[i].text; *c != '\0'; c++)
            expect(!iscntrl((uint8_t)*c));
        buffer_printf(out, "%s\n", diagnostics->items[i].text);
    }
    config_diagnostics_free(diagnostics);
    if (config != NULL)
        describe_config(out, config);
}

static void put_as_on_windows(const char *name, struct bytes contents)
{
    struct buffer saved = {0};
    buffer_append_bytes(&saved, BYTES(BYTE_ORDER_MARK));
    for (size_t i = 0; i < contents.size; i++)
        buffer_append_bytes(&saved,
                            contents.data[i] == '\n' ? BYTES("\r\n") : (struct bytes){contents.data + i, 1});
    files_put(name, buffer_bytes(&saved));
    buffer_free(&saved);
}

static const struct config *load(const char *path, struct buffer *outcome)
{
    struct config_diagnostics diagnostics = {0};
    const struct config *config = config_load(path, NULL, AUTH_FILE_MAY_BE_MISSING, &diagnostics);
    describe_outcome(outcome, config, &diagnostics);
    return config;
}

const struct config *load_both_ways(const char *path, const char *first_name, struct bytes input)
{
    struct buffer plain = {0}, saved = {0};
    files_put_all(first_name, input, files_put);
    const struct config *config = load(path, &plain);
    bool is_plain = !contains(input, "\r") && !contains(input, BYTE_ORDER_MARK);
    if (is_plain) {
        files_put_all(first_name, input, put_as_on_windows);
        config_release(load(path, &saved));
        expect_same("a byte order mark and CRLF change nothing", &plain, &saved);
    }
    buffer_free(&plain);
    return config;
}
