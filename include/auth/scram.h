/* Both sides of a SCRAM-SHA-256 exchange as PostgreSQL speaks it, channel binding included. Messages are
 * SASL payloads, free of protocol framing; a step that succeeds appends its reply to `out`, and one that
 * fails appends nothing and ends the exchange. No step is slow. An exchange starts as all zeroes and is
 * always ended with its _free function, which wipes it and may be repeated. */
#pragma once

#include "auth/scram_keys.h"
#include "util/buffer.h"

#define SCRAM_MECHANISM "SCRAM-SHA-256"
#define SCRAM_PLUS_MECHANISM "SCRAM-SHA-256-PLUS"

/* Longer messages are malformed. */
enum {
    SCRAM_MAX_MESSAGE_SIZE = 4096,
};

enum scram_result {
    SCRAM_OK,
    SCRAM_MALFORMED,   /* 08P01; also a step out of order */
    SCRAM_UNSUPPORTED, /* 0A000 */
    SCRAM_REFUSED,     /* 28P01: the two sides do not hold the same secret */
    SCRAM_INTERCEPTED, /* 28000: the two sides do not see the same TLS connection */
};

/* Of the type tls-server-end-point. Data that is not used means that we could have bound: the server
 * offered it and refuses a client that saw no offer; the client says that it saw none. */
struct scram_binding {
    struct bytes data; /* the hash of the server's certificate; empty if there is none */
    bool used;         /* the mechanism is SCRAM_PLUS_MECHANISM */
};

/* Private to the module. */
struct scram_transcript {
    unsigned steps_done;
    struct buffer text;    /* the AuthMessage so far */
    struct buffer nonce;   /* as much of it as is known */
    struct buffer binding; /* the value of "c=" in the client's final message */
};

/* We check a client. */
struct scram_server {
    const char *error;      /* after a failure: a constant text that holds nothing of the peer's */
    struct scram_keys keys; /* after scram_server_finish succeeds, these have the client key */
    struct scram_transcript transcript;
    bool bound;
};

/* client-first-message in, server-first-message out. Copies `keys` and `binding`. */
enum scram_result scram_server_start(struct scram_server *server, const struct scram_keys *keys,
                                     struct scram_binding binding, struct bytes message, struct buffer *out);
/* client-final-message in, server-final-message out. SCRAM_OK means that the client is authenticated. */
enum scram_result scram_server_finish(struct scram_server *server, struct bytes message, struct buffer *out);
void scram_server_free(struct scram_server *server);

/* We log in to a server. */
struct scram_client {
    const char *error;      /* as in scram_server */
    struct scram_salt salt; /* after scram_client_read_challenge succeeds: what the keys must be made with */
    struct scram_transcript transcript;
    uint8_t server_signature[SCRAM_KEY_SIZE];
};

/* client-first-message out. Copies `binding`. */
void scram_client_start(struct scram_client *client, struct scram_binding binding, struct buffer *out);
/* server-first-message in. The caller then finds or derives the keys for `client->salt`. */
enum scram_result scram_client_read_challenge(struct scram_client *client, struct bytes message);
/* client-final-message out. SCRAM_REFUSED if `keys` lack the client key or have another salt. */
enum scram_result scram_client_prove(struct scram_client *client, const struct scram_keys *keys,
                                     struct buffer *out);
/* server-final-message in. Accept AuthenticationOk only after this has given SCRAM_OK. */
enum scram_result scram_client_finish(struct scram_client *client, struct bytes message);
void scram_client_free(struct scram_client *client);
