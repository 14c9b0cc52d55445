/* The startup packet, and the framing of what follows until the client is authenticated. */
#include "login.h"

#include <stdlib.h>
#include <unistd.h>

#include "cancel/cancel.h"
#include "net/tls.h"
#include "upkeep/shortage.h"
#include "util/reserve.h"
#include "wire/writer.h"

/* PostgreSQL's own limits. */
enum {
    MAX_STARTUP_SIZE = 10000,
    MAX_AUTH_MESSAGE_SIZE = 65535,
};

/* No startup packet is long enough to begin with this byte. */
#define TLS_HANDSHAKE_RECORD 0x16

static struct list logins[MAX_WORKERS + 1];

static struct list *own_logins(void)
{
    if (logins[worker_index].next == NULL)
        list_init(&logins[worker_index]);
    return &logins[worker_index];
}

/* Logins that max_client_conn does not count: before their startup packet, and for the console. */
static _Thread_local struct {
    struct list logins; /* oldest first */
    unsigned count;
} strangers;

void login_end_anonymity(struct login *login)
{
    strangers.count -= !list_empty(&login->stranger_link);
    list_remove(&login->stranger_link);
}

/* The oldest gives way, so that silent connections cannot keep out one that logs in at the usual speed. */
static void add_stranger(struct login *login)
{
    if (strangers.count == 0)
        list_init(&strangers.logins);
    unsigned share =
        ((unsigned)configured()->max_client_conn + ROOM_FOR_STRANGERS + worker_count - 1) / worker_count;
    if (strangers.count >= share)
        client_fail_with(CONTAINER_OF(strangers.logins.next, struct login, stranger_link)->client,
                         SQLSTATE_TOO_MANY_CONNECTIONS, "too many connections have yet to log in");
    list_append(&strangers.logins, &login->stranger_link);
    strangers.count++;
}

static void time_out(struct client *client)
{
    meter_timeout(client->lane, TIMEOUT_CLIENT_LOGIN);
    struct error *failure = client->user ? pool_failure(client->lane->pool) : NULL;
    if (client->lane != NULL)
        client_fail(client, &(struct error){.code = SQLSTATE_CONNECTION_FAILURE,
                                            .message = "client_login_timeout (server down)",
                                            .detail = failure ? failure->message : NULL});
    else
        client_fail_with(client, SQLSTATE_QUERY_CANCELED, "client_login_timeout");
    free(failure);
}

void logins_sweep(uint64_t now)
{
    struct login *login;
    while ((login = list_first(own_logins(), struct login, link)) != NULL &&
           clock_expired(now, login->client->connected_at, configured()->client_login_timeout)) {
        list_remove(&login->link);
        time_out(login->client);
    }
}

void login_begin(struct client *client)
{
    client->login = xcalloc(1, sizeof *client->login);
    client->login->client = client;
    client->stream.reads_secrets = true;
    list_init(&client->login->passthrough_link);
    list_append(own_logins(), &client->login->link);
    list_init(&client->login->stranger_link);
    if (client->state == CLIENT_LOGIN)
        add_stranger(client->login);
}

void login_abandon(struct login *login)
{
    if (login->abandoned != NULL)
        *login->abandoned = true;
    passthrough_forget(login);
    login_end_anonymity(login);
}

void login_resume(struct client *client)
{
    if (!client->stream.detached)
        client_proceed(client);
}

void login_free(struct client *client)
{
    struct login *login = client->login;
    if (login == NULL)
        return;
    list_remove(&login->link);
    scram_server_free(&login->scram);
    scram_keys_wipe(&login->keys);
    free_secret(login->secret);
    free_secret(login->password);
    free(login->missing_database);
    config_release(login->config);
    free(login->user);
    free(login->claimed_user);
    free(login->database);
    free(login);
    client->login = NULL;
    client->stream.reads_secrets = false;
}

/* Ignoring `options` spares the parameters in it that PgBouncer tracks. */
static bool is_ignored(const char *name, bool in_options)
{
    static char *always_tracked[] = {"DateStyle", "client_encoding", "TimeZone",
                                     "standard_conforming_strings", APPLICATION_NAME};
    static const struct name_list tracked = {always_tracked, COUNT_OF(always_tracked)};
    const struct name_list *ignored = &configured()->ignore_startup_parameters;
    return name_list_contains_nocase(ignored, name) ||
           (in_options && name_list_contains_nocase(ignored, "options") &&
            !name_list_contains_nocase(&tracked, name) &&
            !name_list_contains_nocase(&configured()->track_extra_parameters, name));
}

static const struct settings *with_client_host(const struct client *client, const struct settings *settings)
{
    char address[ADDRESS_TEXT_SIZE], host[HOST_NAME_MAX + 1] = "";
    const char *given = settings_get(settings, APPLICATION_NAME);
    char *name;
    if (client->remote.family == AF_UNIX && gethostname(host, sizeof host - 1) == 0)
        name = xasprintf("%s - unix(%d@%s):%d", given ? given : "app", client->remote.pid, host,
                         client->remote.port);
    else
        name = xasprintf("%s - %s", given ? given : "app", address_text(&client->remote, address));
    const struct settings *named = settings_with(settings, APPLICATION_NAME, name);
    free(name);
    return named;
}

static void negotiate(struct client *client, uint32_t version, const struct startup *startup)
{
    client->long_key = version >= PROTOCOL_3_2;
    if (version <= PROTOCOL_3_2 && startup->extension_count == 0)
        return;
    struct buffer *out = client_output(client);
    size_t mark = message_begin(out, 'v');
    put_u32(out, client->long_key ? PROTOCOL_3_2 : version);
    put_u32(out, startup->extension_count);
    buffer_append_bytes(out, buffer_bytes(&startup->extensions));
    message_end(out, mark);
}

static bool count_in(struct client *client)
{
    if (config_is_console(client->login->database))
        return true;
    client->counted = true;
    login_end_anonymity(client->login);
    return ++registry.clients <= configured()->max_client_conn;
}

static void log_attempt(const struct client *client)
{
    static const char *const kinds[] = {
        [REPLICATION_NONE] = "no", [REPLICATION_PHYSICAL] = "yes", [REPLICATION_LOGICAL] = "database"};
    char tls[TLS_TEXT_SIZE];
    if (configured()->log_connections)
        client_log(client, LEVEL_LOG, "login attempt: db=%s user=%s tls=%s replication=%s",
                   client->login->database, client->login->user,
                   stream_is_encrypted(&client->stream) ? stream_tls_describe(&client->stream, tls) : "no",
                   kinds[client->replication]);
}

/* The web page has no TLS. But a browser on this machine cannot be overheard, and could have had TLS for the
 * asking unless that takes a certificate. */
bool login_is_encrypted(const struct client *client)
{
    enum sslmode mode = configured()->client_tls_sslmode;
    if (!client->login->is_for_page)
        return stream_is_encrypted(&client->stream);
    return address_is_loopback(&client->remote) && mode != SSLMODE_DISABLE && mode <= SSLMODE_REQUIRE;
}

static bool lacks_required_tls(const struct client *client)
{
    return configured()->client_tls_sslmode >= SSLMODE_REQUIRE && client->remote.family != AF_UNIX &&
           !login_is_encrypted(client);
}

static void begin_session(struct client *client, uint32_t version, const struct startup *startup)
{
    struct login *login = client->login;
    login->user = xmemdup(startup->user, strnlen(startup->user, CONFIG_MAX_USER_NAME));
    login->claimed_user = xstrdup(login->user);
    /* PostgreSQL cuts a long name short too. */
    login->database = xmemdup(startup->database, strnlen(startup->database, CONFIG_MAX_DATABASE_NAME));
    client->replication = startup->replication;
    client->startup = configured()->application_name_add_host ? with_client_host(client, startup->settings)
                                                              : settings_ref(startup->settings);
    log_attempt(client);
    if (strlen(startup->user) > CONFIG_MAX_USER_NAME) {
        if (configured()->log_connections)
            client_log(client, LEVEL_LOG, "login failed: db=%s user=%s", login->database, login->user);
        client_fail_with(client, SQLSTATE_INVALID_AUTHORIZATION, "username too long");
    } else if (lacks_required_tls(client)) {
        client_fail_with(client, SQLSTATE_INVALID_AUTHORIZATION, "SSL required");
    } else if (memory_is_short() && !config_is_console(login->database)) {
        client_fail(client, &out_of_memory);
    } else if (!count_in(client)) {
        client_fail_with(client, SQLSTATE_TOO_MANY_CONNECTIONS,
                         "no more connections allowed (max_client_conn)");
    } else {
        negotiate(client, version, startup);
        authenticate_begin(client);
    }
}

static bool offers_tls(const struct client *client)
{
    return configured()->client_tls_sslmode != SSLMODE_DISABLE && client->remote.family != AF_UNIX;
}

/* Bytes behind the request were sent in the clear, perhaps by someone else. */
static void answer_encryption_request(struct client *client, bool *asked, bool accept, const char *too_early)
{
    if (stream_input(&client->stream).size > 0) {
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION, too_early);
    } else if (*asked || stream_is_encrypted(&client->stream)) {
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION, "encryption was requested twice");
    } else {
        put_byte(client_output(client), accept ? 'S' : 'N');
        if (accept)
            stream_accept_tls(&client->stream, false);
    }
    *asked = true;
}

static void refuse_header(struct client *client, const char *code, struct bytes input, const char *cause)
{
    struct buffer message = {0};
    buffer_printf(&message, "bad packet header: '");
    for (size_t i = 0; i < bytes_first(input, 2 * sizeof(uint32_t)).size; i++)
        buffer_printf(&message, "%02x", (unsigned char)input.data[i]);
    buffer_printf(&message, "': %s", cause);
    client_fail_with(client, code, buffer_string(&message));
    buffer_free(&message);
}

static void take_parameters(struct client *client, uint32_t version, struct bytes body)
{
    struct startup startup;
    struct error error;
    if (startup_parse(&startup, body, is_ignored, &error))
        begin_session(client, version, &startup);
    else
        client_fail(client, &error);
    startup_free(&startup);
}

static void take_cancel_request(struct client *client, struct bytes key)
{
    login_end_anonymity(client->login);
    cancel_requested(client, key);
}

/* The packet has been taken out of the input. */
static void handle_startup_packet(struct client *client, struct bytes packet)
{
    struct reader reader = reader_over(packet);
    reader_u32(&reader);
    uint32_t version = reader_u32(&reader);
    if (version == SSL_REQUEST_CODE)
        answer_encryption_request(client, &client->login->asked_for_ssl, offers_tls(client),
                                  "received unencrypted data after SSL request");
    else if (version == GSS_REQUEST_CODE)
        answer_encryption_request(client, &client->login->asked_for_gss, false,
                                  "received unencrypted data after GSSAPI encryption request");
    else if (version == CANCEL_REQUEST_CODE)
        take_cancel_request(client, reader.left);
    else if (version >> 16 == PROTOCOL_3_0 >> 16)
        take_parameters(client, version, reader.left);
    else if (version >> 16 == 2)
        client_fail_with(client, SQLSTATE_FEATURE_NOT_SUPPORTED, "old V2 protocol not supported");
    else
        refuse_header(client, SQLSTATE_FEATURE_NOT_SUPPORTED, packet, "unsupported frontend protocol");
}

static bool opens_with_tls(const struct client *client, struct bytes input)
{
    const struct login *login = client->login;
    return input.size > 0 && input.data[0] == TLS_HANDSHAKE_RECORD && !login->asked_for_ssl &&
           !login->asked_for_gss && offers_tls(client);
}

/* These return false if they need more input. */

static bool take_startup_packet(struct client *client, struct bytes input)
{
    if (opens_with_tls(client, input)) {
        client->login->asked_for_ssl = true;
        stream_accept_tls(&client->stream, true);
        return false;
    }
    if (input.size < sizeof(uint32_t))
        return false;
    size_t size = load_u32(input.data);
    if (size < 2 * sizeof(uint32_t) || size > MAX_STARTUP_SIZE) {
        if (input.data[0] == 'p')
            client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION,
                             "client password pkt before startup packet");
        else
            refuse_header(client, SQLSTATE_PROTOCOL_VIOLATION, input, "invalid length of startup packet");
        return true;
    }
    if (input.size < size)
        return false;
    char packet[MAX_STARTUP_SIZE];
    memcpy(packet, input.data, size);
    stream_consume(&client->stream, size);
    handle_startup_packet(client, (struct bytes){packet, size});
    return true;
}

static bool take_auth_message(struct client *client, struct bytes input)
{
    struct message message;
    if (!message_peek(input, &message))
        return false;
    if (message.type == 'X') {
        client_close(client, "client close request");
    } else if (message.type == '\0') {
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION, "client re-sent startup pkt");
    } else if (message.type != 'p' || !message_valid(&message, MAX_AUTH_MESSAGE_SIZE)) {
        refuse_header(client, SQLSTATE_PROTOCOL_VIOLATION, bytes_first(input, HEADER_SIZE),
                      "expected a password response");
    } else if (message_complete(&message)) {
        passwords_take_message(client, message_body(&message));
        stream_consume(&client->stream, message.size);
    } else {
        return false;
    }
    return true;
}

bool login_input(struct client *client)
{
    while (client->state == CLIENT_LOGIN && !client->stream.detached &&
           client->login->step <= LOGIN_SASL_FINAL) {
        struct bytes input = stream_input(&client->stream);
        bool went_on = client->login->step == LOGIN_STARTUP ? take_startup_packet(client, input)
                                                            : take_auth_message(client, input);
        if (!went_on)
            return true;
    }
    return false;
}
