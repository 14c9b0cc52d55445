/* The startup packet, and the framing of what follows until the client is authenticated. */
#include "login.h"

#include <stdlib.h>
#include <unistd.h>

#include "cancel.h"
#include "session/startup.h"
#include "wire/writer.h"

/* PostgreSQL's own limits. */
enum {
    MAX_STARTUP_SIZE = 10000,
    MAX_AUTH_MESSAGE_SIZE = 65535,
};

static struct list logins[MAX_WORKERS];

static struct list *own_logins(void)
{
    if (logins[worker_index].next == NULL)
        list_init(&logins[worker_index]);
    return &logins[worker_index];
}

static void time_out(struct client *client)
{
    struct error *failure = client->lane ? pool_failure(client->lane->pool) : NULL;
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
    list_append(own_logins(), &client->login->link);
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
    free(login->user);
    free(login->database);
    free(login);
    client->login = NULL;
}

static bool is_ignored(const char *name)
{
    return name_list_contains_nocase(&configured()->ignore_startup_parameters, name);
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
    if (version == PROTOCOL_3_0 && startup->extension_count == 0)
        return;
    struct buffer *out = client_output(client);
    size_t mark = message_begin(out, 'v');
    put_u32(out, PROTOCOL_3_0);
    put_u32(out, startup->extension_count);
    buffer_append_bytes(out, buffer_bytes(&startup->extensions));
    message_end(out, mark);
}

static bool count_in(struct client *client)
{
    if (config_is_console(client->login->database))
        return true;
    client->counted = true;
    return ++registry.clients <= configured()->max_client_conn;
}

static void begin_session(struct client *client, uint32_t version, const struct startup *startup)
{
    struct login *login = client->login;
    if (strlen(startup->user) > CONFIG_MAX_USER_NAME) {
        client_fail_with(client, SQLSTATE_INVALID_AUTHORIZATION, "username too long");
        return;
    }
    login->user = xstrdup(startup->user);
    /* PostgreSQL cuts a long name short too. */
    login->database = xmemdup(startup->database, strnlen(startup->database, CONFIG_MAX_DATABASE_NAME));
    client->startup = configured()->application_name_add_host ? with_client_host(client, startup->settings)
                                                              : settings_ref(startup->settings);
    if (configured()->log_connections)
        client_log(client, LEVEL_LOG, "login attempt: db=%s user=%s tls=no replication=%s", login->database,
                   login->user, startup->replication ? "yes" : "no");

    if (startup->replication) {
        client_fail_with(client, SQLSTATE_FEATURE_NOT_SUPPORTED, "replication connections are not supported");
    } else if (!count_in(client)) {
        client_fail_with(client, SQLSTATE_TOO_MANY_CONNECTIONS,
                         "no more connections allowed (max_client_conn)");
    } else {
        negotiate(client, version, startup);
        authenticate_begin(client);
    }
}

static void refuse_encryption(struct client *client, struct bytes packet, bool *refused,
                              const char *too_early)
{
    if (stream_input(&client->stream).size > packet.size)
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION, too_early);
    else if (*refused)
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION, "encryption was requested twice");
    else
        put_byte(client_output(client), 'N');
    *refused = true;
}

static void handle_startup_packet(struct client *client, struct bytes packet)
{
    struct reader reader = reader_over(packet);
    reader_u32(&reader);
    uint32_t version = reader_u32(&reader);
    if (version == SSL_REQUEST_CODE) {
        refuse_encryption(client, packet, &client->login->refused_ssl,
                          "received unencrypted data after SSL request");
    } else if (version == GSS_REQUEST_CODE) {
        refuse_encryption(client, packet, &client->login->refused_gss,
                          "received unencrypted data after GSSAPI encryption request");
    } else if (version == CANCEL_REQUEST_CODE) {
        cancel_requested(client, reader.left);
    } else if (version >> 16 != PROTOCOL_3_0 >> 16) {
        client_fail_with(client, SQLSTATE_FEATURE_NOT_SUPPORTED,
                         version >> 16 == 2 ? "old V2 protocol not supported"
                                            : "unsupported frontend protocol");
    } else {
        struct startup startup;
        struct error error;
        if (startup_parse(&startup, reader.left, is_ignored, &error))
            begin_session(client, version, &startup);
        else
            client_fail(client, &error);
        startup_free(&startup);
    }
}

/* These return how much input they used: 0 if they need more, or closed the client. */

static size_t take_startup_packet(struct client *client, struct bytes input)
{
    if (input.size < sizeof(uint32_t))
        return 0;
    size_t size = load_u32(input.data);
    if (size < 2 * sizeof(uint32_t) || size > MAX_STARTUP_SIZE) {
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION,
                         "bad packet header: invalid length of startup packet");
        return 0;
    }
    if (input.size < size)
        return 0;
    handle_startup_packet(client, bytes_first(input, size));
    return size;
}

static size_t take_auth_message(struct client *client, struct bytes input)
{
    struct message message;
    if (!message_peek(input, &message))
        return 0;
    if (message.type == 'X') {
        client_close(client, "client close request");
    } else if (message.type != 'p' || !message_valid(&message, MAX_AUTH_MESSAGE_SIZE)) {
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION,
                         "bad packet header: expected a password response");
    } else if (message_complete(&message)) {
        authenticate_message(client, message_body(&message));
        explicit_bzero((char *)message.bytes.data, message.size);
        return message.size;
    }
    return 0;
}

bool login_input(struct client *client)
{
    while (client->state == CLIENT_LOGIN && !client->stream.detached &&
           client->login->step != LOGIN_COMPUTING) {
        struct bytes input = stream_input(&client->stream);
        size_t used = client->login->step == LOGIN_STARTUP ? take_startup_packet(client, input)
                                                           : take_auth_message(client, input);
        if (used == 0)
            return true;
        stream_consume(&client->stream, used);
    }
    return false;
}
