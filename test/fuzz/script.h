/* Plays a script against the real pool and proxy, on the simulation's network and in its time.
 *
 * Each line is an actor, a type and a body, in which | is a zero byte and \1f any byte.
 *
 *   a, b, c  a client sends a message, c over a Unix socket. With A, B or C no time passes.
 *   s        a server sends one.
 *   ?TEXT    the s lines that follow are a server's reply to what has TEXT in it.
 *   &TEXT    likewise, but its own reply follows them.
 *   l        a letter comes from another process; see handover.c.
 *   .N       N tenths of a second pass.
 *
 * A type is that of a message, or one of those below. */
#pragma once

#include "../simulation/sockets.h"
#include "fuzz.h"
#include "wire/reader.h"

enum {
    RAW = '!',    /* the body alone */
    PACKET = '0', /* with a length but no type, like a startup packet */
    HANG_UP = '-',
    LOG_IN = '+',      /* connects anew; the body is USER|DATABASE, and then any other parameters */
    PAGE_LOG_IN = '@', /* likewise, as the web page does for a browser */
    CANCEL = '^',      /* on another connection; the body changes the client's key, or adds to it */
};

/* Nobody knows this user's password. */
#define LOCKED_USER "locked"
/* The password for the servers, which no client and no log may see. */
#define SERVER_PASSWORD "hunter2"

struct cast {
    bool servers_lie;
    bool has_console;
    void (*take_letter)(struct bytes line); /* or NULL */
    void (*end)(void);                      /* or NULL */
};

/* Whatever the script does, the pooler keeps its secrets, lets nobody in as LOCKED_USER, and has nothing left
 * once everybody has gone. If only ordinary clients act, it sends them well-formed messages, and goes on
 * serving a bystander. A client that acts alone gets the same replies when its bytes come in small pieces. */
void script_play(struct bytes script, const struct cast *cast);
void script_put_message(struct buffer *out, char type, struct bytes body);
/* With FUZZ_TRACE in the environment. */
void script_trace(const char *receiver, const struct message *message);
/* Makes a new connection that client's, and returns the pooler's end. */
struct socket *script_adopt_client(unsigned number);
