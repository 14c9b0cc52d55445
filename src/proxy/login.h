/* A client's way from its first byte to its first ReadyForQuery. */
#pragma once

#include "auth/scram.h"
#include "auth/secret.h"
#include "connection.h"

struct login {
    struct client *client;
    struct list link; /* among its worker's logins, oldest first */
    enum login_step {
        LOGIN_STARTUP,
        LOGIN_PASSWORD,
        LOGIN_MD5,
        LOGIN_SASL_FIRST,
        LOGIN_SASL_FINAL,
        LOGIN_COMPUTING, /* on the thread pool */
    } step;
    bool refused_ssl;
    bool refused_gss;
    char *user;
    char *database;
    char *secret; /* NULL for an unknown user */
    uint8_t md5_salt[MD5_SALT_SIZE];
    struct scram_keys keys;
    struct scram_server scram;
    bool revealed_keys; /* that may let a failing pool log in */

    bool admin; /* these for a console client */
    void *console;
    struct task move;
};

void login_begin(struct client *client);
/* Returns whether it needs more input. */
bool login_input(struct client *client);
void login_free(struct client *client);
/* Enforces client_login_timeout. */
void logins_sweep(uint64_t now);

/* authenticate.c: ends in login_authenticated or closes the client. */
void authenticate_begin(struct client *client);
void authenticate_message(struct client *client, struct bytes body);

/* admit.c */
void login_authenticated(struct client *client);
void login_greet_console(struct client *client);
/* For a client that waited for a server to try its startup parameters on. */
void login_try_parameters(struct client *client);
/* Greets it without that. Returns false if nothing is known of its server yet. */
bool login_greet_unchecked(struct client *client);
