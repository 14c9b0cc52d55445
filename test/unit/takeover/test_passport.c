/* The passports below are version 1 of the hand-over format. If they have to change after a release, count
 * TRANSFER_VERSION up, and keep them as what must still be read. */
#include "../seeded.h"
#include "../testing.h"
#include "cancel/cancel_key.h"
#include "handover/passport.h"
#include "listening/subscriptions.h"
#include "proxy/transfer.h"
#include "session/readback.h"

_Static_assert(TRANSFER_VERSION == 1, "add this version's passports");

#define U32(low) "\0\0\0" low
#define U64(low) "\0\0\0\0\0\0\0" low
#define YES "\1"
#define NO "\0"
#define SOME(text) YES text "\0"
#define SETTING(name, value) SOME(name) value "\0"
#define END NO
#define LOOPBACK(port) "\2\0" port "\177\0\0\1\0\0\0\0\0\0\0\0\0\0\0\0"

/* clang-format off */
static const char client_passport[] =
    "ann\0" LOOPBACK("\1") LOOPBACK("\2")
    U64("\3") U64("\4") U64("\5")                               /* connected, asked, active */
    "thekey!!" YES
    "\1" "\0"                                                   /* transaction mode, no replication */
    YES NO NO YES U32("\6")                                     /* ..., skipping, discarding */
    SETTING("application_name", "till") END                     /* startup */
    SETTING("role", "auditor") SETTING("work_mem", "7MB") END
    SETTING("client_encoding", "UTF8") END                      /* reported */
    YES U32("\13") "SELECT 1\0" "\0\0" U64("\0")                /* the unnamed statement */
    SOME("byid") U32("\20") "SELECT $1\0" "\0\1" U32("\27") U64("\7") YES SETTING("search_path", "north") END
    END
    SOME("UTF8") SETTING("6e657773", "") END                    /* LISTEN news */
    U32("\2") "Q\0" U32("\3") "out";

static const char server_passport[] =
    U32("\1") U32("\2") SOME("db")                              /* pid, secret, host */
    U32("\4") "addr" LOOPBACK("\3") LOOPBACK("\4")
    U64("\5") U64("\6")                                         /* opened, used */
    U32("\25") SOME("shop") SOME("db") NO NO NO NO NO NO U32("\7") NO /* what it was opened for */
    "\0" NO YES YES                                             /* no replication, ..., in session */
    U32("\2") U64("\10") U64("\11") U32("\0")                   /* pins, since, held until, streaming */
    U32("\1") "A"
    SETTING("TimeZone", "UTC") END END SETTING("work_mem", "7MB") END END END END
    U32("\0") YES NO YES NO                                     /* ..., dirty, ..., used_temp, ... */
    "\2" END;                                                   /* another client's lastval(); no statements */
/* clang-format on */

static struct pool *pool;

static int start(void **state)
{
    struct config_diagnostics diagnostics = {0};
    workers_start(1);
    workers_halt(NULL);
    registry_configure(config_from_url("postgres://ann:secret@db:7/shop?sslmode=disable", &diagnostics));
    config_diagnostics_free(&diagnostics);
    pool = registry_hold_pool("shop", "ann");
    return 0;
}

/* Returns whether the passport was whole. If so, `again` gets the one that is written for the result. */
static bool read_client(struct bytes passport, void (*check)(const struct client *client),
                        struct buffer *again)
{
    char *copy = exact_copy(passport);
    struct reader in = reader_over((struct bytes){copy, passport.size});
    struct user user = {0};
    struct client client = {.user = &user};
    struct bytes input, output;
    user.name = (char *)passport_read_client(&in, &client, &input, &output);
    buffer_append_bytes(&client.stream.in, input);
    if (check != NULL)
        check(&client);
    if (reader_finished(&in))
        passport_put_client(again, &client, output);
    cancel_key_withdraw(&client);
    subscriptions_drop(&client);
    settings_unref(client.startup);
    settings_unref(client.settings);
    settings_unref(client.reported);
    statement_unref(client.unnamed);
    prepared_clear(&client.prepared);
    buffer_free(&client.stream.in);
    free(copy);
    return reader_finished(&in);
}

static void check_client(const struct client *client)
{
    assert_string_equal(client->user->name, "ann");
    assert_true(client->remote.family == AF_INET && client->remote.port == 1 && client->local.port == 2);
    assert_true(client->connected_at == 3 && client->request_at == 4 && client->active_at == 5);
    assert_true(client->long_key && client->mode == POOL_TRANSACTION &&
                client->replication == REPLICATION_NONE);
    assert_true(client->reads_sequences && client->skipping && client->discarding == 6);
    assert_string_equal(settings_get(client->startup, "application_name"), "till");
    assert_string_equal(settings_get(client->settings, "role"), "auditor");
    assert_bytes_equal(statement_text(client->unnamed), BYTES("SELECT 1"));
    const struct prepared *prepared = prepared_find(client->prepared, "byid");
    assert_int_equal(prepared->statement->row_shape, 7);
    assert_string_equal(settings_get(prepared->parsed_under, "search_path"), "north");
    assert_non_null(settings_get(subscriptions_channels(client), "6e657773"));
    assert_bytes_equal(stream_input(&client->stream), BYTES("Q\0"));
}

static void client_of_version_1_is_read_and_written(void **state)
{
    struct buffer again = {0};
    assert_true(read_client(BYTES(client_passport), check_client, &again));
    assert_written(&again, client_passport);
}

static void server_of_version_1_is_read_and_written(void **state)
{
    struct server server = {.id = 1};
    seat_init(&server.seat, &pool->lanes[0], SEAT_LOGIN, 0);
    struct reader in = reader_over(BYTES(server_passport));
    passport_read_server(&in, &server);
    assert_true(reader_finished(&in));
    assert_true(server.pid == 1 && server.cancel_secret == 2 && !seat_is_obsolete(&server.seat));
    assert_true(server.in_session && server.reads_committed && server.pins == PIN_TEMP_OBJECT);
    assert_true(server.backend.dirty && server.backend.used_temp &&
                server.backend.sequence_owner == server.id);
    assert_string_equal(settings_get(server.backend.held, "work_mem"), "7MB");
    struct buffer again = {0};
    passport_put_server(&again, &server);
    assert_written(&again, server_passport);
    free(server.host);
    buffer_free(&server.stream.in);
    settings_unref(server.backend.reported);
    settings_unref(server.backend.held);
}

static void passport_that_is_cut_short_is_refused(void **state)
{
    for (size_t size = 0; size < BYTES(client_passport).size; size++)
        assert_false(read_client((struct bytes){client_passport, size}, NULL, NULL));
}

/* Whatever is accepted can go on to a third process, and arrives there as it left. */
static void altered_passport_is_refused_or_travels_on_unchanged(void **state)
{
    size_t accepted = 0;
    for (unsigned seed = 0; seed < 5000; seed++) {
        unsigned stream = seed;
        struct bytes altered = BYTES(client_passport);
        char *text = exact_copy(altered);
        altered.data = text;
        do
            text[pick(&stream, altered.size)] = (char)pick(&stream, one_in(&stream, 2) ? 256 : 3);
        while (one_in(&stream, 2));
        struct buffer second = {0}, third = {0};
        if (read_client(altered, NULL, &second)) {
            accepted++;
            assert_true(read_client(buffer_bytes(&second), NULL, &third));
            assert_bytes_equal(buffer_bytes(&third), buffer_bytes(&second));
        }
        buffer_free(&second);
        buffer_free(&third);
        free(text);
    }
    assert_in_range(accepted, 1000, 4900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(client_of_version_1_is_read_and_written),
        cmocka_unit_test(server_of_version_1_is_read_and_written),
        cmocka_unit_test(passport_that_is_cut_short_is_refused),
        cmocka_unit_test(altered_passport_is_refused_or_travels_on_unchanged),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
