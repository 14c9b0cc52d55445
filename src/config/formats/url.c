/* A configuration from one connection URL. libpq reads the URL and its other sources; parameters that it
 * does not know are our settings. No message quotes the URL, which holds the password. */
#include <ctype.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

#include "builder.h"
#include "name_list.h"
#include "text.h"
#include "url_tls.h"

#define ENCODING_HINT "in a name or password, write @ as %%40, / as %%2F and %% as %%25"

/* libpq has no call that only resolves options. But it checks these two after it has read the environment,
 * the service file and the password file, and before it opens a socket. */
#define LEAST_TLS "ssl_min_protocol_version"
#define MOST_TLS "ssl_max_protocol_version"
#define STOP_VALUE "stop-before-connecting"

static const struct libpq_option {
    const char *keyword;
    const char *setting;
    const char *database_key;
    const char *harmless; /* blank-separated values that ask for nothing that we lack */
} libpq_options[] = {
    {"application_name", .database_key = "application_name"},
    {"channel_binding", .setting = "server_channel_binding"},
    {"client_encoding", .database_key = "client_encoding", .harmless = "auto"},
    {"connect_timeout", .setting = "server_connect_timeout"},
    {"gssencmode", .harmless = "disable prefer"},
    {"keepalives", .setting = "tcp_keepalive"},
    {"keepalives_count", .setting = "tcp_keepcnt"},
    {"keepalives_idle", .setting = "tcp_keepidle"},
    {"keepalives_interval", .setting = "tcp_keepintvl"},
    {"replication", .harmless = "0 off false no"},
    {"tcp_user_timeout", .setting = "tcp_user_timeout"},
};

#define READ_ELSEWHERE                                                                    \
    "host hostaddr port dbname user password passfile service fallback_application_name " \
    "sslmode sslrootcert sslcert sslkey " LEAST_TLS " " MOST_TLS

bool config_is_url(const char *argument)
{
    return strncasecmp(argument, "postgres://", strlen("postgres://")) == 0 ||
           strncasecmp(argument, "postgresql://", strlen("postgresql://")) == 0;
}

static const PQconninfoOption *find_option(const PQconninfoOption *options, const char *keyword)
{
    for (; options != NULL && options->keyword != NULL; options++) {
        if (strcmp(options->keyword, keyword) == 0)
            return options;
    }
    return NULL;
}

/* "" if it is not set. */
static const char *option_value(const PQconninfoOption *options, const char *keyword)
{
    const PQconninfoOption *option = find_option(options, keyword);
    return option != NULL && option->val != NULL ? option->val : "";
}

static void free_options(PQconninfoOption *options)
{
    for (PQconninfoOption *option = options; option != NULL && option->keyword != NULL; option++) {
        if (option->val != NULL)
            explicit_bzero(option->val, strlen(option->val));
    }
    PQconninfoFree(options);
}

/* libpq quotes the part that it could not read, or all of the URL: keep what comes before. */
static void report_unreadable(struct place place, char *message)
{
    if (message == NULL) {
        report_error(place, "out of memory");
        return;
    }
    size_t length = 0;
    for (;;) {
        length += strcspn(message + length, ":\"\n");
        const char *stop = message + length;
        bool quotes_punctuation = stop[0] == '"' && ispunct((unsigned char)stop[1]) && stop[2] == '"';
        if (!quotes_punctuation)
            break;
        length += 3;
    }
    while (length > 0 && is_blank(message[length - 1]))
        length--;
    report_error(place, "%.*s; " ENCODING_HINT, (int)length, message);
    explicit_bzero(message, strlen(message));
    PQfreemem(message);
}

static PQconninfoOption *parse(struct place place, const char *url)
{
    char *message = NULL;
    PQconninfoOption *options = PQconninfoParse(url, &message);
    if (options == NULL)
        report_unreadable(place, message);
    return options;
}

static void read_setting_parameter(struct builder *builder, const char *name, const char *encoded)
{
    /* Passing the value off as one of libpq's own has it decoded by the same rules. */
    char *url = xasprintf("postgres:///?options=%s", encoded);
    PQconninfoOption *options = parse(builder->source, url);
    if (options != NULL)
        builder_set(builder, builder->source, name, option_value(options, "options"));
    free_options(options);
    free_secret(url);
}

/* Applies the parameters that are our settings, and appends the others to `libpq_url`. */
static void read_query(struct builder *builder, char *query, char *libpq_url)
{
    PQconninfoOption *keywords = parse(builder->source, "");
    char *end = libpq_url + strlen(libpq_url);
    const char *separator = "?";
    char *rest;
    for (char *name = strtok_r(query, "&", &rest); name != NULL; name = strtok_r(NULL, "&", &rest)) {
        char *value = strchr(name, '=');
        if (value == NULL) {
            report_error(builder->source, "a parameter has no \"=\"; in a value, write & as %%26");
            continue;
        }
        *value++ = '\0';
        if (find_option(keywords, name) != NULL || is_one_of(name, "ssl requiressl")) {
            end += sprintf(end, "%s%s=%s", separator, name, value);
            separator = "&";
        } else {
            read_setting_parameter(builder, name, value);
        }
    }
    free_options(keywords);
}

/* Returns what libpq is to read, or NULL if it would take part of the password for something else. */
static char *split_url(struct builder *builder, const char *url)
{
    const char *host = strstr(url, "://") + strlen("://");
    const char *end_of_user = host + strcspn(host, "@/");
    if (*end_of_user == '@')
        host = end_of_user + 1;
    size_t length = strcspn(host, "?");
    if (memchr(host, '@', length) != NULL) {
        report_error(builder->source, "there is a stray @; " ENCODING_HINT);
        return NULL;
    }
    length += (size_t)(host - url);

    char *libpq_url = xcalloc(strlen(url) + 1, 1);
    memcpy(libpq_url, url, length);
    for (char *c = libpq_url; *c != ':'; c++)
        *c = (char)tolower((unsigned char)*c);
    if (url[length] == '?') {
        char *query = xstrdup(url + length + 1);
        size_t size = strlen(query);
        read_query(builder, query, libpq_url);
        explicit_bzero(query, size);
        free(query);
    }
    return libpq_url;
}

/* Returns a connection that never was opened, but holds every resolved option except `stop`, or NULL. */
static PGconn *resolve(struct place place, const char *url, const char *stop, const char *password)
{
    PQconninfoOption *parsed = parse(place, url);
    if (parsed == NULL)
        return NULL;
    free_options(parsed);

    PGconn *resolved = PQconnectStartParams((const char *[]){"dbname", stop, "password", NULL},
                                            (const char *[]){url, STOP_VALUE, password, NULL}, 1);
    const char *message = PQerrorMessage(resolved);
    if (strstr(message, STOP_VALUE) != NULL)
        return resolved;
    report_error(place, "%.*s", (int)strcspn(message, "\n"), message);
    PQfinish(resolved);
    return NULL;
}

static PQconninfoOption *options_of(PGconn *resolved)
{
    PQconninfoOption *options = PQconninfo(resolved);
    if (options == NULL)
        abort();
    return options;
}

/* The option that stopped the first resolution takes a second, which is given a password so that libpq does
 * not warn about its password file twice. */
static char *resolve_most_tls(struct place place, const char *url)
{
    PGconn *resolved = resolve(place, url, LEAST_TLS, "unused");
    PQconninfoOption *options = resolved != NULL ? options_of(resolved) : NULL;
    char *version = xstrdup(option_value(options, MOST_TLS));
    free_options(options);
    PQfinish(resolved);
    return version;
}

static void apply_option(struct builder *builder, struct entry *entry, const PQconninfoOption *option)
{
    struct libpq_option use = {0};
    for (size_t i = 0; i < COUNT_OF(libpq_options); i++) {
        if (strcmp(option->keyword, libpq_options[i].keyword) == 0)
            use = libpq_options[i];
    }
    if (use.harmless != NULL && is_one_of(option->val, use.harmless))
        return;
    if (use.database_key != NULL) {
        entry_set(entry, entry->place, use.database_key, option->val);
    } else if (use.setting != NULL) {
        builder_set_unless_given(builder, use.setting, option->val);
    } else {
        report_error(entry->place, "libpq's option %s%s%s is not supported; remove it from the URL%s%s",
                     option->keyword, use.harmless ? "=" : "", use.harmless ? quotable(option->val) : "",
                     option->envvar ? ", the service file or " : " or the service file",
                     option->envvar ? option->envvar : "");
    }
}

static void apply_options(struct builder *builder, struct entry *entry, const PQconninfoOption *options,
                          bool wants_tls)
{
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++) {
        bool is_default = option->val == NULL || *option->val == '\0' ||
                          (option->compiled != NULL && strcmp(option->val, option->compiled) == 0);
        bool is_moot = !wants_tls && strncmp(option->keyword, "ssl", strlen("ssl")) == 0;
        if (!is_default && !is_moot && !is_one_of(option->keyword, READ_ELSEWHERE))
            apply_option(builder, entry, option);
    }
}

static void apply_tls(struct builder *builder, const char *url, const PQconninfoOption *options)
{
    char *most = resolve_most_tls(builder->source, url);
    url_apply_tls(builder, &(struct url_tls){
                               .mode = option_value(options, "sslmode"),
                               .root_file = option_value(options, "sslrootcert"),
                               .certificate_file = option_value(options, "sslcert"),
                               .key_file = option_value(options, "sslkey"),
                               .least_version = option_value(options, LEAST_TLS),
                               .most_version = most,
                           });
    free(most);
    if (builder->config->settings.server_tls_sslmode == SSLMODE_VERIFY_FULL &&
        *option_value(options, "hostaddr") != '\0' && *option_value(options, "host") != '\0')
        report_error(builder->source, "hostaddr is not supported beside a host name that is to be verified");
}

static void set_if_given(struct entry *entry, const char *key, const char *value)
{
    if (value != NULL && *value != '\0')
        entry_set(entry, entry->place, key, value);
}

/* An entry has one port for all its hosts. In libpq's list, an empty item stands for the default. */
static void set_port(struct entry *entry, const PQconninfoOption *option)
{
    struct name_list ports = {0};
    name_list_split_at_commas(&ports, option->val != NULL ? option->val : "");
    const char *port = NULL;
    bool agree = true;
    bool are_numbers = true;
    for (size_t i = 0; i < ports.count; i++) {
        const char *next = *ports.names[i] != '\0' ? ports.names[i] : option->compiled;
        /* In a URL that lacks its @, the password stands where the port should. */
        are_numbers &= next[strspn(next, "0123456789")] == '\0' && strtol(next, NULL, 10) <= UINT16_MAX;
        agree &= port == NULL || strcmp(port, next) == 0;
        port = next;
    }
    if (!are_numbers)
        report_error(entry->place, "the port is not a number up to 65535; " ENCODING_HINT);
    else if (!agree)
        report_error(entry->place, "all hosts must have the same port");
    else
        set_if_given(entry, "port", port);
    name_list_free(&ports);
}

static bool uses_tcp(const struct config_database *database)
{
    for (size_t i = 0; i < database->hosts.count; i++) {
        if (strchr("/@", *database->hosts.names[i]) == NULL)
            return true;
    }
    return false;
}

static const struct config_database *add_database(struct builder *builder, const char *url, PGconn *resolved)
{
    PQconninfoOption *options = options_of(resolved);
    const char *host_key = *option_value(options, "hostaddr") != '\0' ? "hostaddr" : "host";
    const char *host =
        *option_value(options, host_key) != '\0' ? option_value(options, host_key) : PQhost(resolved);
    struct entry entry;
    entry_start(&entry, builder, SECTION_DATABASES, builder->source, PQdb(resolved));
    set_if_given(&entry, "host", host);
    /* To libpq, later hosts are for when the earlier ones fail. */
    set_if_given(&entry, "load_balance_hosts", "disable");
    set_port(&entry, find_option(options, "port"));
    set_if_given(&entry, "user", PQuser(resolved));
    set_if_given(&entry, "password", PQpass(resolved));
    set_if_given(&entry, "application_name", option_value(options, "fallback_application_name"));
    entry_finish(&entry);

    /* Where libpq itself would use no TLS, it ignores the options for it too. */
    bool disabled = strcmp(option_value(options, "sslmode"), "disable") == 0;
    bool wants_tls = !disabled && uses_tcp(entry.record);
    apply_options(builder, &entry, options, wants_tls);
    if (wants_tls)
        apply_tls(builder, url, options);
    else if (disabled)
        builder_set_unless_given(builder, "server_tls_sslmode", "disable");
    free_options(options);
    return entry.record;
}

static void admit_user(struct builder *builder, const struct config_database *database)
{
    struct config_settings *settings = &builder->config->settings;
    if (!settings->has.admin_users)
        name_list_set(&settings->admin_users, &database->user, 1);
    if (database->password != NULL || settings->auth_type == AUTH_TRUST)
        builder->config->url_login = database;

    if (database->password != NULL) {
        builder_set_unless_given(builder, "auth_type", "scram-sha-256");
        builder_set_unless_given(builder, "listen_addr", "127.0.0.1, ::1");
        return;
    }
    builder_set_unless_given(builder, "unix_socket_mode", "0700");
    if (settings->has.auth_type)
        return;
    settings->auth_type = AUTH_OWN_UID;
    if (settings->listen_addr.count > 0)
        report_error(builder->source,
                     "listen_addr needs a password for clients to log in with, or an auth_type");
}

static void read_url(struct builder *builder, const char *url)
{
    char *libpq_url = split_url(builder, url);
    PGconn *resolved = libpq_url != NULL ? resolve(builder->source, libpq_url, MOST_TLS, NULL) : NULL;
    const struct config_database *database =
        resolved != NULL ? add_database(builder, libpq_url, resolved) : NULL;
    if (database != NULL && database->user != NULL)
        admit_user(builder, database);
    free_secret(libpq_url);
    PQfinish(resolved);
}

struct config *config_from_url(const char *url, struct config_diagnostics *diagnostics)
{
    struct builder builder;
    builder_start(&builder, "URL", diagnostics);
    if (config_is_url(url))
        read_url(&builder, url);
    else
        report_error(builder.source, "expected postgres:// or postgresql:// at the start");
    if (builder.config->settings.conffile != NULL)
        report_error(builder.source, "conffile cannot be set in a URL");
    builder_set_unless_given(&builder, "pool_mode", "transaction");
    builder_set_unless_given(&builder, "max_client_conn", "10000");
    return builder_finish(&builder, NULL, AUTH_FILE_REQUIRED);
}
