#include <stdlib.h>

#include "../seeded.h"
#include "../testing.h"
#include "auth/scram_fixed.h"
#include "auth/secret.h"
#include "example.h"

#define CLIENT_NONCE "rOprNGfwEbeRWgbNEkqO"
#define SERVER_NONCE "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
#define NONCE CLIENT_NONCE SERVER_NONCE
#define PROOF "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
#define CLIENT_FIRST "n,,n=user,r=" CLIENT_NONCE
#define SERVER_FIRST "r=" NONCE ",s=" EXAMPLE_SALT ",i=4096"
#define CLIENT_FINAL "c=biws,r=" NONCE ",p=" PROOF
#define SERVER_FINAL "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
#define UNBOUND ((struct scram_binding){.used = false})

enum message {
    FIRST_OF_CLIENT,
    FIRST_OF_SERVER,
    FINAL_OF_CLIENT,
    FINAL_OF_SERVER,
    MESSAGE_COUNT,
};

static const char *const example[MESSAGE_COUNT] = {(CLIENT_FIRST), (SERVER_FIRST), (CLIENT_FINAL),
                                                   (SERVER_FINAL)};
static struct scram_keys stored_keys, full_keys;

static int make_example_keys(void **state)
{
    (void)state;
    secret_scram_keys(EXAMPLE_SCRAM_SECRET, EXAMPLE_USER, 1, &stored_keys);
    scram_keys_derive(&full_keys, EXAMPLE_PASSWORD, &stored_keys.salt);
    return 0;
}

struct dialogue {
    struct scram_client client;
    struct scram_server server;
    struct scram_binding client_binding, server_binding;
    struct buffer sent[MESSAGE_COUNT];
};

static void dialogue_free(struct dialogue *d)
{
    scram_client_free(&d->client);
    scram_server_free(&d->server);
    for (size_t i = 0; i < MESSAGE_COUNT; i++)
        buffer_free(&d->sent[i]);
}

static enum scram_result deliver(struct dialogue *d, enum message message, struct bytes text)
{
    switch (message) {
    case FIRST_OF_CLIENT:
        return scram_server_start_with(&d->server, &stored_keys, d->server_binding, bytes_of(SERVER_NONCE),
                                       text, &d->sent[FIRST_OF_SERVER]);
    case FIRST_OF_SERVER: {
        enum scram_result result = scram_client_read_challenge(&d->client, text);
        return result == SCRAM_OK ? scram_client_prove(&d->client, &full_keys, &d->sent[FINAL_OF_CLIENT])
                                  : result;
    }
    case FINAL_OF_CLIENT:
        return scram_server_finish(&d->server, text, &d->sent[FINAL_OF_SERVER]);
    default:
        return scram_client_finish(&d->client, text);
    }
}

/* Plays the example up to and including `last`, with `text` arriving in place of message `replaced`. */
static enum scram_result play(struct dialogue *d, enum message last, enum message replaced, struct bytes text)
{
    scram_client_start_with(&d->client, d->client_binding, EXAMPLE_USER, bytes_of(CLIENT_NONCE),
                            &d->sent[FIRST_OF_CLIENT]);
    enum scram_result result = SCRAM_OK;
    for (enum message next = FIRST_OF_CLIENT; next <= last && result == SCRAM_OK; next++)
        result = deliver(d, next, next == replaced ? text : buffer_bytes(&d->sent[next]));
    return result;
}

/* A whole exchange with random nonces. `recovered` gets the server's keys as they are afterwards. */
static enum scram_result log_in(const struct scram_keys *client_keys, const struct scram_keys *server_keys,
                                struct scram_keys *recovered)
{
    struct dialogue d = {0};
    scram_client_start(&d.client, UNBOUND, &d.sent[FIRST_OF_CLIENT]);
    assert_int_equal(scram_server_start(&d.server, server_keys, UNBOUND,
                                        buffer_bytes(&d.sent[FIRST_OF_CLIENT]), &d.sent[FIRST_OF_SERVER]),
                     SCRAM_OK);
    assert_int_equal(scram_client_read_challenge(&d.client, buffer_bytes(&d.sent[FIRST_OF_SERVER])),
                     SCRAM_OK);
    enum scram_result result = scram_client_prove(&d.client, client_keys, &d.sent[FINAL_OF_CLIENT]);
    for (enum message next = FINAL_OF_CLIENT; next < MESSAGE_COUNT && result == SCRAM_OK; next++)
        result = deliver(&d, next, buffer_bytes(&d.sent[next]));
    *recovered = d.server.keys;
    dialogue_free(&d);
    return result;
}

static void both_sides_speak_the_rfc_example(void **state)
{
    (void)state;
    struct dialogue d = {0};
    assert_int_equal(play(&d, FINAL_OF_SERVER, FIRST_OF_CLIENT, bytes_of(CLIENT_FIRST)), SCRAM_OK);
    for (size_t i = 0; i < MESSAGE_COUNT; i++)
        assert_string_equal(buffer_string(&d.sent[i]), example[i]);
    dialogue_free(&d);
}

static void each_message_is_checked(void **state)
{
    (void)state;
    static const struct {
        enum message message;
        enum scram_result result;
        const char *text;
    } cases[] = {
        {FIRST_OF_CLIENT, SCRAM_OK, "y,,n=,r=abc"},
        {FIRST_OF_CLIENT, SCRAM_OK, "n,,n=,r=abc,x=extension"},
        {FIRST_OF_CLIENT, SCRAM_MALFORMED, "p=tls-server-end-point,,n=,r=abc"},
        {FIRST_OF_CLIENT, SCRAM_UNSUPPORTED, "n,a=admin,n=,r=abc"},
        {FIRST_OF_CLIENT, SCRAM_UNSUPPORTED, "n,,m=must,n=,r=abc"},
        {FIRST_OF_CLIENT, SCRAM_MALFORMED, ""},
        {FIRST_OF_CLIENT, SCRAM_MALFORMED, "n"},
        {FIRST_OF_CLIENT, SCRAM_MALFORMED, "x,,n=,r=abc"},
        {FIRST_OF_CLIENT, SCRAM_MALFORMED, "n,n=,r=abc"},
        {FIRST_OF_CLIENT, SCRAM_MALFORMED, "n,,r=abc"},
        {FIRST_OF_CLIENT, SCRAM_MALFORMED, "n,,n=,r="},
        {FIRST_OF_CLIENT, SCRAM_MALFORMED, "n,,n=,r=a\nb"},
        {FIRST_OF_CLIENT, SCRAM_MALFORMED, "n,,n=,r=abc,"},
        {FIRST_OF_CLIENT, SCRAM_MALFORMED, "n,,n=,r=abc,junk"},

        {FIRST_OF_SERVER, SCRAM_OK, SERVER_FIRST ",x=extension"},
        {FIRST_OF_SERVER, SCRAM_UNSUPPORTED, "m=must," SERVER_FIRST},
        {FIRST_OF_SERVER, SCRAM_UNSUPPORTED, "r=" NONCE ",s=" EXAMPLE_SALT ",i=2000001"},
        {FIRST_OF_SERVER, SCRAM_MALFORMED, "r=" NONCE ",s=" EXAMPLE_SALT ",i=18446744073709555712"},
        {FIRST_OF_SERVER, SCRAM_MALFORMED, "r=" NONCE ",s=" EXAMPLE_SALT ",i=0"},
        {FIRST_OF_SERVER, SCRAM_MALFORMED, "r=" NONCE ",s=" EXAMPLE_SALT ",i=-1"},
        {FIRST_OF_SERVER, SCRAM_MALFORMED, "r=" NONCE ",s=,i=4096"},
        {FIRST_OF_SERVER, SCRAM_MALFORMED, "r=" SERVER_NONCE ",s=" EXAMPLE_SALT ",i=4096"},
        {FIRST_OF_SERVER, SCRAM_MALFORMED, "r=rOpr,s=" EXAMPLE_SALT ",i=4096"},
        {FIRST_OF_SERVER, SCRAM_REFUSED, "r=" NONCE ",s=" EXAMPLE_SALT ",i=4097"},
        {FIRST_OF_SERVER, SCRAM_REFUSED, "r=" NONCE ",s=QUJD,i=4096"},

        {FINAL_OF_CLIENT, SCRAM_REFUSED, "c=biws,r=" NONCE ",p=" EXAMPLE_STORED_KEY},
        {FINAL_OF_CLIENT, SCRAM_REFUSED, "c=biws,r=" NONCE ",x=unsigned,p=" PROOF},
        {FINAL_OF_CLIENT, SCRAM_MALFORMED, "c=eSws,r=" NONCE ",p=" PROOF},
        {FINAL_OF_CLIENT, SCRAM_MALFORMED, "c=biws,r=" CLIENT_NONCE ",p=" PROOF},
        {FINAL_OF_CLIENT, SCRAM_MALFORMED, "c=biws,r=" NONCE ",p=" EXAMPLE_SALT},
        {FINAL_OF_CLIENT, SCRAM_MALFORMED, CLIENT_FINAL ",x=late"},
        {FINAL_OF_CLIENT, SCRAM_MALFORMED, ",p=" PROOF},

        {FINAL_OF_SERVER, SCRAM_REFUSED, "e=invalid-proof"},
        {FINAL_OF_SERVER, SCRAM_REFUSED, "v=" EXAMPLE_SERVER_KEY},
        {FINAL_OF_SERVER, SCRAM_MALFORMED, "v="},
        {FINAL_OF_SERVER, SCRAM_MALFORMED, ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dialogue d = {0};
        enum message message = cases[i].message;
        enum scram_result result = play(&d, message, message, bytes_of(cases[i].text));
        if (result != cases[i].result)
            fail_msg("\"%s\" gave %d", cases[i].text, result);
        assert_int_equal(d.client.error || d.server.error, result != SCRAM_OK);
        if (message != FINAL_OF_SERVER)
            assert_int_equal(buffer_size(&d.sent[message + 1]) > 0, result == SCRAM_OK);
        dialogue_free(&d);
    }
}

static void a_client_that_could_bind_logs_in(void **state)
{
    (void)state;
    struct dialogue d = {0};
    assert_int_equal(deliver(&d, FIRST_OF_CLIENT, bytes_of("y,,n=user,r=" CLIENT_NONCE)), SCRAM_OK);
    assert_int_equal(deliver(&d, FINAL_OF_CLIENT,
                             bytes_of("c=eSws,r=" NONCE ",p=FoqiHTtQEDE8lz1CdaEe3tK4mS+iMDTl77SPyDS53DY=")),
                     SCRAM_OK);
    dialogue_free(&d);
}

static void the_two_sides_must_see_the_same_channel(void **state)
{
    (void)state;
    struct bytes ours = {"our\0hash", 8}, theirs = {"our\0hasp", 8};
    const struct {
        struct scram_binding client, server;
        enum scram_result result;
    } cases[] = {
        {{ours, true}, {ours, true}, SCRAM_OK},
        {UNBOUND, {ours, false}, SCRAM_OK},
        {{ours, false}, UNBOUND, SCRAM_OK},
        {{theirs, true}, {ours, true}, SCRAM_INTERCEPTED},
        {{ours, false}, {ours, false}, SCRAM_INTERCEPTED}, /* the offer was removed on the way */
        {{ours, true}, {ours, false}, SCRAM_MALFORMED},
        {{ours, false}, {ours, true}, SCRAM_MALFORMED},
        {UNBOUND, {ours, true}, SCRAM_MALFORMED},
        {{.used = true}, {.used = true}, SCRAM_MALFORMED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dialogue d = {.client_binding = cases[i].client, .server_binding = cases[i].server};
        enum scram_result result = play(&d, FINAL_OF_SERVER, MESSAGE_COUNT, bytes_of(""));
        if (result != cases[i].result)
            fail_msg("case %zu gave %d", i, result);
        dialogue_free(&d);
    }
}

static void only_the_end_point_can_be_bound(void **state)
{
    (void)state;
    struct dialogue d = {.server_binding = {bytes_of("hash"), true}};
    assert_int_equal(deliver(&d, FIRST_OF_CLIENT, bytes_of("p=tls-unique,,n=,r=abc")), SCRAM_MALFORMED);
    dialogue_free(&d);
}

static void the_final_message_has_the_header_and_the_hash(void **state)
{
    (void)state;
    struct scram_binding binding = {bytes_of("hash"), true};
    struct dialogue d = {.client_binding = binding, .server_binding = binding};
    assert_int_equal(play(&d, FINAL_OF_SERVER, MESSAGE_COUNT, bytes_of("")), SCRAM_OK);
    assert_string_equal(buffer_string(&d.sent[FIRST_OF_CLIENT]),
                        "p=tls-server-end-point,,n=user,r=" CLIENT_NONCE);
    assert_non_null(
        strstr(buffer_string(&d.sent[FINAL_OF_CLIENT]), "c=cD10bHMtc2VydmVyLWVuZC1wb2ludCwsaGFzaA==,"));
    dialogue_free(&d);
}

static void an_oversized_message_is_malformed(void **state)
{
    (void)state;
    struct buffer text = {0};
    buffer_printf(&text, CLIENT_FIRST "%0*d", SCRAM_MAX_MESSAGE_SIZE, 0);
    struct dialogue d = {0};
    assert_int_equal(deliver(&d, FIRST_OF_CLIENT, buffer_bytes(&text)), SCRAM_MALFORMED);
    dialogue_free(&d);
    buffer_free(&text);
}

static void steps_run_once_and_in_order(void **state)
{
    (void)state;
    for (enum message done = FIRST_OF_CLIENT; done < MESSAGE_COUNT; done++) {
        for (enum message next = FIRST_OF_CLIENT; next < MESSAGE_COUNT; next++) {
            /* Each side awaits the first of its two messages that it has not had. */
            bool awaited = next > done && next <= done + 2;
            struct dialogue d = {0};
            assert_int_equal(play(&d, done, done, bytes_of(example[done])), SCRAM_OK);
            assert_int_equal(deliver(&d, next, bytes_of(example[next])),
                             awaited ? SCRAM_OK : SCRAM_MALFORMED);
            dialogue_free(&d);
        }
    }
}

static void a_refused_client_gets_no_second_try(void **state)
{
    (void)state;
    struct dialogue d = {0};
    struct bytes wrong = bytes_of("c=biws,r=" NONCE ",p=" EXAMPLE_STORED_KEY);
    assert_int_equal(play(&d, FINAL_OF_CLIENT, FINAL_OF_CLIENT, wrong), SCRAM_REFUSED);
    assert_int_equal(deliver(&d, FINAL_OF_CLIENT, bytes_of(CLIENT_FINAL)), SCRAM_MALFORMED);
    assert_false(d.server.keys.has_client_key);
    dialogue_free(&d);
}

static void no_damaged_message_completes_a_login(void **state)
{
    (void)state;
    unsigned seed = 2;
    for (int round = 0; round < 5000; round++) {
        enum message message = pick(&seed, MESSAGE_COUNT);
        struct bytes original = bytes_of(example[message]);
        size_t size = round % 4 == 0 ? pick(&seed, original.size) : original.size;
        /* Exactly sized, so that a sanitizer sees any read past the end. */
        char *damaged = memcpy(xmalloc(size), original.data, size);
        if (size == original.size)
            damaged[pick(&seed, size)] ^= (char)(1 + pick(&seed, 255));

        struct dialogue d = {0};
        assert_int_not_equal(play(&d, FINAL_OF_SERVER, message, (struct bytes){damaged, size}), SCRAM_OK);
        dialogue_free(&d);
        free(damaged);
    }
}

static void a_proved_password_passes_through(void **state)
{
    (void)state;
    unsigned seed = 3;
    for (uint32_t size = 1; size <= SCRAM_MAX_SALT_SIZE; size++) {
        struct scram_salt salt = {.iterations = 1 + pick(&seed, 20), .size = size};
        char password[SCRAM_MAX_SALT_SIZE + 1] = "";
        for (size_t i = 0; i < size; i++) {
            salt.data[i] = (uint8_t)pick(&seed, 256);
            password[i] = (char)(1 + pick(&seed, 255));
        }
        struct scram_keys right, wrong, recovered, unused;
        scram_keys_derive(&right, password, &salt);
        scram_keys_derive(&wrong, "something else", &salt);
        struct scram_keys stored = right;
        stored.has_client_key = false;
        memset(stored.client_key, 0, sizeof stored.client_key);

        assert_int_equal(log_in(&stored, &stored, &unused), SCRAM_REFUSED);
        assert_int_equal(log_in(&wrong, &stored, &unused), SCRAM_REFUSED);
        assert_int_equal(log_in(&right, &stored, &recovered), SCRAM_OK);
        assert_int_equal(log_in(&recovered, &stored, &unused), SCRAM_OK);
    }
}

static void only_a_plain_secret_passes_under_the_name_salt(void **state)
{
    (void)state;
    const char *secrets[] = {EXAMPLE_PASSWORD, EXAMPLE_MD5_SECRET, "", NULL};
    const char *passwords[] = {EXAMPLE_PASSWORD, EXAMPLE_MD5_SECRET, ""};
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        for (size_t j = 0; j < COUNT_OF(passwords); j++) {
            struct scram_keys server, client, unused;
            secret_scram_keys(secrets[i], EXAMPLE_USER, 5, &server);
            scram_keys_derive(&client, passwords[j], &server.salt);
            assert_int_equal(log_in(&client, &server, &unused), i == 0 && j == 0 ? SCRAM_OK : SCRAM_REFUSED);
        }
    }
}

static void a_recorded_login_cannot_be_replayed(void **state)
{
    (void)state;
    struct dialogue first = {0}, second = {0};
    struct bytes hello = bytes_of(CLIENT_FIRST);
    assert_int_equal(
        scram_server_start(&first.server, &stored_keys, UNBOUND, hello, &first.sent[FIRST_OF_SERVER]),
        SCRAM_OK);
    assert_int_equal(
        scram_server_start(&second.server, &stored_keys, UNBOUND, hello, &second.sent[FIRST_OF_SERVER]),
        SCRAM_OK);
    scram_client_start_with(&first.client, UNBOUND, EXAMPLE_USER, bytes_of(CLIENT_NONCE),
                            &first.sent[FIRST_OF_CLIENT]);
    assert_int_equal(deliver(&first, FIRST_OF_SERVER, buffer_bytes(&first.sent[FIRST_OF_SERVER])), SCRAM_OK);

    struct bytes proof = buffer_bytes(&first.sent[FINAL_OF_CLIENT]);
    assert_int_equal(deliver(&first, FINAL_OF_CLIENT, proof), SCRAM_OK);
    assert_int_equal(deliver(&second, FINAL_OF_CLIENT, proof), SCRAM_MALFORMED);
    dialogue_free(&first);
    dialogue_free(&second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_sides_speak_the_rfc_example),
        cmocka_unit_test(each_message_is_checked),
        cmocka_unit_test(a_client_that_could_bind_logs_in),
        cmocka_unit_test(the_two_sides_must_see_the_same_channel),
        cmocka_unit_test(only_the_end_point_can_be_bound),
        cmocka_unit_test(the_final_message_has_the_header_and_the_hash),
        cmocka_unit_test(an_oversized_message_is_malformed),
        cmocka_unit_test(steps_run_once_and_in_order),
        cmocka_unit_test(a_refused_client_gets_no_second_try),
        cmocka_unit_test(no_damaged_message_completes_a_login),
        cmocka_unit_test(a_proved_password_passes_through),
        cmocka_unit_test(only_a_plain_secret_passes_under_the_name_salt),
        cmocka_unit_test(a_recorded_login_cannot_be_replayed),
    };
    return cmocka_run_group_tests(tests, make_example_keys, NULL);
}
