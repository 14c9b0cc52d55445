/* The monitor's contact with one host: it keeps a connection, and tells a host that is down from one that has
 * only dropped or refused that connection. What to ask, and when, is its owner's business. */
#pragma once

#include "election.h"
#include "line.h"
#include "net/address.h"
#include "questions.h"

/* How the monitor is to work, as of one configuration. */
struct orders {
    const struct config *config; /* holds the texts of `monitoring` */
    struct monitoring monitoring;
    struct tls_loan tls;
};

enum question {
    QUESTION_NONE,
    QUESTION_STATUS,
    QUESTION_FLUSH,
    QUESTION_CENSUS,
};

struct probe;

struct probe_events {
    void (*counted)(struct probe *probe, const struct claim *claims, size_t count);
    /* The connection has gone, and nothing shows that the next will reach the same run of the server. */
    void (*lost)(struct probe *probe);
    /* After any event, and after any other change. */
    void (*stirred)(struct probe *probe);
    /* The application_name of a new connection. */
    void (*name)(struct probe *probe, char text[CLAIM_TEXT_SIZE]);
};

struct probe {
    const struct host *host;
    const struct orders *orders;
    const struct probe_events *events;

    enum finding finding;
    struct introduction introduction; /* these two are the last that it gave */
    struct reading reading;
    char error[HOST_ERROR_SIZE]; /* the last, which may be over */
    bool is_failing;             /* no new connection has worked since that error */
    uint64_t verified_at; /* when the last attempt to connect began of which `finding` has the result */

    /* Private, but for reading `line`, `question` and `asked_at`. */
    struct line *line;
    enum question question;
    uint64_t asked_at;
    uint64_t heard_at;
    uint64_t doubted_at; /* an attempt has failed without saying why, so the next answer decides */
    struct attempt {
        uint64_t began_at;
        struct lookup *lookup;
        struct line *line;
        struct introduction introduction;
        uint64_t asked_at; /* for the status, once it has been introduced */
        bool is_running;
        bool is_wanted;
        bool was_rejected;
    } attempt;
    char address[ADDRESS_TEXT_SIZE]; /* what its name last resolved to */
};

/* Does what is due, and returns when to call again at the latest. `is_missed` makes it try a host that is
 * down at short intervals. */
uint64_t probe_review(struct probe *probe, bool is_missed, uint64_t now);
/* When a question that was asked since then needs a review, if it has no answer. */
uint64_t probe_patience(const struct probe *probe, uint64_t now);
/* Asks for a new connection, which replaces the present one if it works. */
void probe_verify(struct probe *probe);

static inline bool probe_is_ready(const struct probe *probe)
{
    return probe->line != NULL && probe->question == QUESTION_NONE;
}

/* For one that is ready. */
void probe_ask_status(struct probe *probe);
void probe_ask_flush(struct probe *probe);
void probe_ask_census(struct probe *probe, struct claim own);

void probe_close(struct probe *probe);
