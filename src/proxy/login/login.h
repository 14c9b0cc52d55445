/* A client's way from its first byte to its first ReadyForQuery. */
#pragma once

#include "auth/scram.h"
#include "auth/secret.h"
#include "config/hba.h"
#include "connection.h"

struct login {
    struct client *client;
    struct list link;          /* among its worker's logins, oldest first */
    struct list stranger_link; /* while nothing else limits the likes of it */
    enum login_step {
        LOGIN_STARTUP,
        LOGIN_PASSWORD, /* these five wait for the client's answer */
        LOGIN_MD5,
        LOGIN_SASL_MECHANISM,
        LOGIN_SASL_FIRST, /* if that did not come with the mechanism */
        LOGIN_SASL_FINAL,
        LOGIN_LOOKING_UP, /* as a guest of auth_user's pool */
        LOGIN_CHECKING,   /* on another thread, or with a server */
        LOGIN_PASSED,
    } step;
    bool asked_for_ssl;
    bool asked_for_gss;
    bool is_for_page;
    char *user;
    char *claimed_user; /* as in the startup packet; auth_query may spell the other differently */
    char *database;

    enum auth_type method;
    const struct config *config;    /* that it began under; it keeps the next alive */
    const struct hba_method *rule;  /* that chose the method, if one did */
    char *secret;                   /* NULL for an unknown user */
    uint64_t looked_up_at;          /* if auth_query was asked for that */
    struct error *missing_database; /* on the server, which only an authenticated client may learn */
    char *password;                 /* in the clear, while it is being checked and if the server needs it */
    uint8_t md5_salt[MD5_SALT_SIZE];
    struct scram_keys keys;
    struct scram_server scram;
    bool binds_channel;
    bool revealed_keys;     /* that may let a failing pool log in */
    atomic_bool *abandoned; /* in the work that another thread is doing for it */
    struct list passthrough_link;
    _Atomic int *password_checks; /* the count that it is in, while a server tries its password */

    bool admin; /* these for a console client */
    void *console;
    struct task move;
};

static inline bool login_is_looking_up(const struct client *client)
{
    return client->login != NULL && client->login->step == LOGIN_LOOKING_UP;
}

void login_begin(struct client *client);
/* It has been authenticated, or counts against some limit. Safe to repeat. */
void login_end_anonymity(struct login *login);
/* Whether rules that ask for TLS are met. */
bool login_is_encrypted(const struct client *client);
/* Returns whether it needs more input. */
bool login_input(struct client *client);
/* Stops what is under way for a client that is closing. */
void login_abandon(struct login *login);
void login_free(struct client *client);
/* Enforces client_login_timeout. */
void logins_sweep(uint64_t now);
/* Goes on with the client's input, after a step that took it elsewhere. */
void login_resume(struct client *client);

/* authenticate.c: each of these ends in login_authenticated or closes the client. */
void authenticate_begin(struct client *client);
/* Once the secret is known, or known to be missing. */
void authenticate_by_method(struct client *client);
/* Tells the client no more than that its method failed, and the log the cause. */
void authenticate_refuse(struct client *client, const char *format, ...) PRINTF_LIKE(2);
/* For a fault in the configuration, which the log gets. */
void authenticate_misconfigured(struct client *client, const char *format, ...) PRINTF_LIKE(2);

/* passwords.c */
void passwords_begin(struct client *client);
void passwords_take_message(struct client *client, struct bytes body);

/* external.c: PAM and LDAP, on `login->password`, and the system's name for a Unix socket's peer. */
void external_check_password(struct client *client);
void external_check_peer(struct client *client);

/* auth_query.c */
void auth_query_begin(struct client *client);
void auth_query_send(struct server *server);
/* These close the client without passing on what it must not learn; the second may find another way. */
void auth_query_fail(struct client *client, const struct error *error);
void auth_query_found_no_server(struct client *client, const struct error *error);
/* Whether a name that auth_query does not know has to look like one with a SCRAM secret. */
bool auth_query_finds_scram(void);

/* passthrough.c: `login->password` is checked by logging in to the server. */
void passthrough_check(struct client *client);
/* The client whose password the server's login is trying, or NULL. */
struct client *passthrough_client(const struct server *server);
/* Returns whether the server goes on to join its pool. */
bool passthrough_passed(struct server *server);
void passthrough_forget(struct login *login);
void passthrough_serve_queue(void);

/* admit.c */
void login_authenticated(struct client *client);
/* The messages alone, up to ReadyForQuery. */
void login_send_greeting(struct client *client, const struct settings *reported);
/* Those, and the end of its login. Takes over the greeting's references. */
void login_greet(struct client *client, struct greeting greeting);
/* For a client that waited for a server to try its startup parameters on. */
void login_try_parameters(struct client *client);
/* Greets it without that, if it can be. */
bool login_greet_unchecked(struct client *client);

/* admit_console.c */

/* Moves it to the control thread, or closes it. */
void login_admit_to_console(struct client *client);
/* Once it has moved to the control thread. */
void login_enter_console(struct client *client);
/* The two steps for a console client that comes from another process. */
void login_adopt_console(struct client *client, const char *user, bool admin);
void login_open_console(struct client *client);
