/* What the two processes say to each other, besides the letters of a transfer. */
#pragma once

#include "conduit.h"
#include "pool/lease.h"
#include "takeover/takeover.h"

enum {
    /* From the old process. The first two keep their form in every version. */
    LETTER_REFUSAL = 'E',  /* the reason */
    LETTER_WELCOME = 'H',  /* the version as its token; its pid, the constants, and the meeting point */
    LETTER_LISTENER = 'L', /* one, or none after the last */
    LETTER_HTTP = 'h',     /* a socket of http_listen's; they come before the listeners */
    LETTER_LEASE = 'l',    /* a pool and its report */
    LETTER_BEGIN = 'B',    /* every pool has been reported, and is held to its lease */
    LETTER_GIVEN_UP = 'G', /* it has heard nothing for too long, and carries on */

    /* From the new one. */
    LETTER_PREPARED = 'P',  /* takeover_timeout as its token */
    LETTER_AMENDMENT = 'a', /* a pool's names, granted tokens and target */
    LETTER_SERVING = 'V',   /* it accepts connections, and is ready for the old one's */
    LETTER_ORDER = 'o',     /* its kind as its token; a database, or nothing for all */
    LETTER_CANCEL = 'C',    /* a socket with a cancel request */
    LETTER_STOP = 'X',

    /* From the old process while it is in charge, and from the new one as its sign of life. */
    LETTER_STATE = 'S',
};

/* For any one step of the other process. */
#define TAKEOVER_PATIENCE SECONDS(5)

/* In the token of LETTER_STATE, beside the shutdown mode: the sender has itself been taken over. */
#define STATE_SUPERSEDED 0x100U

/* How long until the pools are looked at again. */
uint64_t lease_interval(void);

void put_lease_report(struct buffer *out, const struct lease_report *report);
struct lease_report read_lease_report(struct reader *in);

/* What has been paused and disabled, and the shutdown. */
struct letter *state_letter(void);
/* Returns the other process's shutdown. */
enum shutdown_mode state_adopt(const struct letter *letter);

/* Set once this process is serving. */
extern const struct takeover_hooks *takeover_hooks;
/* Whether a successor is in charge. */
bool is_superseded(void);
