/* SCRAM, secrets and passwords. The input is a letter that says what follows, and lines. */
#include <stdlib.h>

#include "../../src/auth/scram_fixed.h"
#include "auth/secret.h"
#include "fuzz.h"

#define NONCE BYTES("nonce")

enum {
    CHEAP_ITERATIONS = 4
};

static const struct scram_salt cheap_salt = {1, 4, "salt"};

static struct scram_binding binding_of(uint8_t digit)
{
    return (struct scram_binding){digit & 3 ? BYTES("certificate") : BYTES(""), (digit & 2) != 0};
}

/* An unknown user has keys that no input can prove. */
static void check_unproven_client(struct scram_binding binding, struct bytes first, struct bytes final)
{
    struct scram_keys keys;
    secret_scram_keys(NULL, "user", 1, &keys);
    struct scram_server server = {0};
    struct buffer out = {0};
    enum scram_result result = scram_server_start_with(&server, &keys, binding, NONCE, first, &out);
    expect((result == SCRAM_OK) == (buffer_size(&out) > 0));
    buffer_free(&out);
    expect(scram_server_finish(&server, final, &out) != SCRAM_OK);
    expect(buffer_size(&out) == 0 && server.error != NULL);
    scram_server_free(&server);
}

static void check_unproven_server(struct scram_binding binding, struct bytes first, struct bytes final)
{
    struct scram_client client = {0};
    struct buffer out = {0};
    scram_client_start_with(&client, binding, "", NONCE, &out);
    if (scram_client_read_challenge(&client, first) == SCRAM_OK) {
        expect(client.salt.size <= SCRAM_MAX_SALT_SIZE && client.salt.iterations <= SCRAM_MAX_ITERATIONS);
        struct scram_keys keys = {.salt = client.salt, .has_client_key = true};
        expect(scram_client_prove(&client, &keys, &out) == SCRAM_OK);
    }
    expect(scram_client_finish(&client, final) != SCRAM_OK);
    buffer_free(&out);
    scram_client_free(&client);
}

/* Passes a message on, or `forgery` in its place. Returns whether that made a difference. */
static bool pass_on(struct buffer *sent, struct buffer *received, bool forged, struct bytes forgery)
{
    bool differs = forged && !bytes_equal(buffer_bytes(sent), forgery);
    buffer_free(received);
    buffer_append_bytes(received, forged ? forgery : buffer_bytes(sent));
    buffer_free(sent);
    return differs;
}

/* Our two sides agree under any password, and the server never does if one of the first three messages was
 * changed on the way. */
static void check_exchange(uint8_t digit, const char *password, struct bytes forgery)
{
    struct scram_binding binding = binding_of(digit & 2);
    unsigned forged = digit >> 2 & 3;
    struct scram_keys keys;
    scram_keys_derive(&keys, password, &cheap_salt);
    struct scram_client client = {0};
    struct scram_server server = {0};
    struct buffer out = {0}, in = {0};

    scram_client_start_with(&client, binding, "", NONCE, &out);
    bool changed = pass_on(&out, &in, forged == 1, forgery);
    scram_server_start_with(&server, &keys, binding, NONCE, buffer_bytes(&in), &out);
    changed |= pass_on(&out, &in, forged == 2, forgery);
    scram_client_read_challenge(&client, buffer_bytes(&in));
    scram_client_prove(&client, &keys, &out);
    changed |= pass_on(&out, &in, forged == 3, forgery);
    expect((scram_server_finish(&server, buffer_bytes(&in), &out) == SCRAM_OK) == !changed);
    expect((scram_client_finish(&client, buffer_bytes(&out)) == SCRAM_OK) == !changed);

    buffer_free(&out);
    buffer_free(&in);
    scram_client_free(&client);
    scram_server_free(&server);
}

static void check_secret(const char *secret, const char *password)
{
    enum secret_kind kind = secret_kind(secret);
    struct scram_keys keys;
    secret_scram_keys(secret, "user", 1, &keys);
    expect(keys.has_client_key == (kind == SECRET_PLAIN));
    if (keys.salt.iterations > CHEAP_ITERATIONS)
        return;
    /* A stolen hash is no password. */
    expect(secret_matches_password(secret, "user", secret, NULL) == (kind == SECRET_PLAIN));
    bool matches = secret_matches_password(secret, "user", password, NULL);
    if (kind == SECRET_PLAIN || kind == SECRET_NONE)
        expect(matches == (kind == SECRET_PLAIN && strcmp(secret, password) == 0));

    const uint8_t *salt = cheap_salt.data;
    char response[MD5_RESPONSE_SIZE] = "";
    bool answered = secret_md5_response(secret, "user", salt, response);
    expect(secret_matches_md5_response(secret, "user", salt, response) == answered);
    expect(!secret_matches_md5_response(secret, "user", salt, password) || strcmp(password, response) == 0);
}

void fuzz_scram(struct bytes input)
{
    uint8_t kind = take_byte(&input), digit = take_byte(&input);
    struct bytes first = exact_bytes(take_until(&input, "\n")),
                 second = exact_bytes(take_until(&input, "\n"));
    char *first_text = xmemdup(first.data, first.size), *second_text = xmemdup(second.data, second.size);
    if (kind == 'c')
        check_unproven_client(binding_of(digit), first, second);
    else if (kind == 's')
        check_unproven_server(binding_of(digit), first, second);
    else if (kind == 'x')
        check_exchange(digit, first_text, second);
    else
        check_secret(first_text, second_text);
    free(first_text);
    free(second_text);
    free_bytes(first);
    free_bytes(second);
}
