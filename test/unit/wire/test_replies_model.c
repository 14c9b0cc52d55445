/* The reply queue against a model of the server, over random dialogues and random timing. */
#include "../seeded.h"
#include "../testing.h"
#include "backend.h"
#include "wire/replies.h"

enum {
    DIALOGUES = 20000,
    MAX_PLANNED = 80,
    MAX_CLOSING_MESSAGES = 8,
};

enum ending {
    GOING_ON,
    SETTLED,
    SERVER_GAVE_UP,
    OUT_OF_STEP,
    ENDINGS,
};

enum fate {
    PENDING,
    ANSWERED,
    SKIPPED,
};

struct dialogue {
    unsigned seed, choices;
    struct request plan[MAX_PLANNED];
    int planned, played;
    struct backend backend;
    struct replies queue;
    enum fate fates[MAX_REQUESTS];
    int last_copy; /* the request that last got a CopyInResponse */
    bool ambiguous;
    struct buffer transcript;
    enum ending ending;
};

#define REQUIRE(dialogue, condition)                                       \
    do {                                                                   \
        if (!(condition))                                                  \
            fail_msg("seed %u: %s, after%s", (dialogue)->seed, #condition, \
                     buffer_string(&(dialogue)->transcript));              \
    } while (0)

/* Planning what the client sends */

static void plan(struct dialogue *dialogue, const char *types, unsigned copies)
{
    for (; *types != '\0' && dialogue->planned < MAX_PLANNED; types++)
        dialogue->plan[dialogue->planned++] = (struct request){*types, copies};
}

static void plan_copy(struct dialogue *dialogue)
{
    static const char *const data[] = {"", "d", "S", "Sd", "Hd", "dSd", "SdHS"};
    static const char *const ends[] = {"c", "c", "c", "f", "cc", "fc"};
    unsigned *choices = &dialogue->choices;
    bool extended = one_in(choices, 2);
    unsigned copies = extended ? 1 : 1 + (unsigned)pick(choices, 3);
    plan(dialogue, extended ? "E" : "Q", copies);
    while (copies-- > 0) {
        plan(dialogue, PICK(choices, data), 0);
        plan(dialogue, PICK(choices, ends), 0);
    }
    if (extended && !one_in(choices, 3))
        plan(dialogue, "S", 0);
}

static void plan_dialogue(struct dialogue *dialogue)
{
    static const char *const usual[] = {"Q", "F", "PBDES", "BES", "PDS", "PBEH", "BE", "CS", "S"};
    static const char strays[] = "QFPBDECSSHdcf";
    unsigned *choices = &dialogue->choices;
    for (size_t left = 1 + pick(choices, 10); left > 0; left--) {
        if (one_in(choices, 3))
            plan_copy(dialogue);
        else if (one_in(choices, 3))
            plan(dialogue, (char[]){strays[pick(choices, strlen(strays))], '\0'}, one_in(choices, 8));
        else
            plan(dialogue, PICK(choices, usual), 0);
    }
}

/* Checking */

static char type_of(const struct dialogue *dialogue, int index)
{
    return dialogue->backend.requests[index].type;
}

static bool is_one_of(const struct dialogue *dialogue, int index, const char *types)
{
    return strchr(types, type_of(dialogue, index)) != NULL;
}

static int index_of(const struct dialogue *dialogue, const struct owed *entry)
{
    return (int)((const struct request *)entry->subject - dialogue->backend.requests);
}

/* It was sent behind a COPY with nothing between that ends one, so it may have been ignored. */
static bool is_sync_in_copy(const struct dialogue *dialogue, int index)
{
    int before = index;
    while (before > 0 && is_one_of(dialogue, before, "SHdcf"))
        before--;
    return type_of(dialogue, index) == 'S' && dialogue->backend.requests[before].copies > 0;
}

/* Answers to Syncs are all alike, so within a run of them that starts in a COPY only their number counts. */
static bool are_twin_syncs(const struct dialogue *dialogue, int cause, int index)
{
    int first = cause;
    while (first > 0 && (is_one_of(dialogue, first - 1, "SHdcf") || dialogue->fates[first - 1] == SKIPPED))
        first--;
    for (int i = cause; i < index; i++) {
        if (!is_one_of(dialogue, i, "SHdcf") && dialogue->fates[i] != SKIPPED)
            return false;
    }
    return cause <= index && type_of(dialogue, cause) == 'S' && type_of(dialogue, index) == 'S' &&
           first - 1 == dialogue->last_copy;
}

static void end_entry(struct dialogue *dialogue, int index, enum fate fate)
{
    REQUIRE(dialogue, dialogue->fates[index] == PENDING);
    dialogue->fates[index] = fate;
}

/* A message is skipped after a failed COPY only if the COPY read every Sync before it, and nothing that
 * the server sends with the error says whether it did. */
static void take_skipped(struct dialogue *dialogue)
{
    for (struct owed entry; replies_take_skipped(&dialogue->queue, &entry);) {
        int index = index_of(dialogue, &entry), before = index - 1;
        end_entry(dialogue, index, SKIPPED);
        bool behind_sync = false;
        for (; is_one_of(dialogue, before, "SHdcf"); before--)
            behind_sync |= type_of(dialogue, before) == 'S';
        dialogue->ambiguous |= behind_sync && before == dialogue->last_copy;
    }
}

static bool may_be_released(const struct dialogue *dialogue)
{
    return replies_settled(&dialogue->queue) && dialogue->queue.doubtful_syncs == 0;
}

static void check_release(struct dialogue *dialogue)
{
    if (dialogue->ending != GOING_ON || !may_be_released(dialogue))
        return;
    REQUIRE(dialogue, backend_at_rest(&dialogue->backend));
    for (int i = 0; i < dialogue->backend.sent; i++) {
        if (is_one_of(dialogue, i, "Hdcf"))
            REQUIRE(dialogue, dialogue->fates[i] == PENDING);
        else if (!is_sync_in_copy(dialogue, i))
            REQUIRE(dialogue,
                    dialogue->fates[i] == (dialogue->backend.requests[i].discarded ? SKIPPED : ANSWERED));
    }
}

/* Playing */

static void send_request(struct dialogue *dialogue, struct request request)
{
    REQUIRE(dialogue, dialogue->backend.sent < MAX_REQUESTS);
    struct request *sent = &dialogue->backend.requests[dialogue->backend.sent++];
    *sent = request;
    buffer_append(&dialogue->transcript, (char[]){' ', '>', request.type}, 3);
    replies_sent(&dialogue->queue, request.type, (uint8_t)request.type, sent);
    take_skipped(dialogue);
    check_release(dialogue);
}

static void check_entry(struct dialogue *dialogue, struct reply reply, const struct owed *entry, bool final)
{
    REQUIRE(dialogue, reply.cause != NO_CAUSE);
    int index = index_of(dialogue, entry);
    REQUIRE(dialogue, index == reply.cause || are_twin_syncs(dialogue, reply.cause, index));
    REQUIRE(dialogue,
            entry->request == type_of(dialogue, index) && entry->purpose == (uint8_t)entry->request);
    REQUIRE(dialogue, final == reply.last);
    if (final)
        end_entry(dialogue, index, ANSWERED);
    if (reply.type == 'G')
        dialogue->last_copy = index;
}

static void account_for(struct dialogue *dialogue, struct reply reply)
{
    struct owed entry;
    enum reply_match match = replies_received(&dialogue->queue, reply.type, &entry);
    if (match == REPLY_UNEXPECTED || (match == REPLY_UNASKED && reply.type == 'E')) {
        REQUIRE(dialogue, dialogue->ambiguous);
        dialogue->ending = OUT_OF_STEP;
    } else if (match == REPLY_UNASKED) {
        REQUIRE(dialogue, reply.cause == NO_CAUSE);
    } else if (match == REPLY_DOUBTFUL) {
        REQUIRE(dialogue, reply.type == 'Z' && are_twin_syncs(dialogue, reply.cause, reply.cause));
    } else {
        check_entry(dialogue, reply, &entry, match == REPLY_FINAL);
    }
}

static bool receive_reply(struct dialogue *dialogue)
{
    struct reply reply;
    if (dialogue->ending != GOING_ON || !backend_deliver(&dialogue->backend, &reply))
        return false;
    buffer_append(&dialogue->transcript, (char[]){' ', '<', reply.type}, 3);
    if (reply.type == FATAL_REPLY) {
        dialogue->ending = SERVER_GAVE_UP;
        return false;
    }
    account_for(dialogue, reply);
    take_skipped(dialogue);
    check_release(dialogue);
    return true;
}

static bool send_fence_if_due(struct dialogue *dialogue)
{
    bool due = replies_settled(&dialogue->queue) && dialogue->queue.doubtful_syncs > 0;
    if (due) {
        send_request(dialogue, (struct request){'C'});
        send_request(dialogue, (struct request){'S'});
    }
    return due;
}

static void play_plan(struct dialogue *dialogue)
{
    unsigned *choices = &dialogue->choices;
    /* From a client that writes everything at once to one that waits for each reply. */
    size_t patience = (size_t)1 << pick(choices, 5);
    while (dialogue->ending == GOING_ON && dialogue->played < dialogue->planned) {
        if (one_in(choices, patience))
            send_request(dialogue, dialogue->plan[dialogue->played++]);
        else if (one_in(choices, 20))
            backend_fidget(&dialogue->backend);
        else if (one_in(choices, 2))
            backend_step(&dialogue->backend);
        else if (receive_reply(dialogue) && one_in(choices, 2))
            send_fence_if_due(dialogue);
    }
}

static void await_silence(struct dialogue *dialogue)
{
    bool moved = true;
    while (moved && dialogue->ending == GOING_ON) {
        moved = one_in(&dialogue->choices, 2) && backend_step(&dialogue->backend);
        moved = moved || receive_reply(dialogue) || backend_step(&dialogue->backend);
        moved |= send_fence_if_due(dialogue);
    }
}

/* A client that ends what it began must see the queue settle, or the connection would never be released. */
static void wind_up(struct dialogue *dialogue)
{
    for (int left = MAX_CLOSING_MESSAGES;; left--) {
        await_silence(dialogue);
        if (dialogue->ending == GOING_ON && may_be_released(dialogue))
            dialogue->ending = SETTLED;
        if (dialogue->ending != GOING_ON)
            return;
        REQUIRE(dialogue, left > 0);
        REQUIRE(dialogue, !backend_at_rest(&dialogue->backend));
        REQUIRE(dialogue, replies_await_copy_data(&dialogue->queue) == dialogue->backend.copying);
        send_request(dialogue, (struct request){dialogue->backend.copying ? 'c' : 'S'});
    }
}

static void every_reply_finds_its_request(void **state)
{
    static const unsigned error_odds[] = {3, 8, 30, 1000};
    static struct dialogue dialogue;
    unsigned endings[ENDINGS] = {0}, settled_after_doubt = 0;
    for (unsigned seed = 0; seed < DIALOGUES; seed++) {
        memset(&dialogue, 0, sizeof dialogue);
        dialogue.seed = dialogue.choices = seed;
        dialogue.last_copy = NO_CAUSE;
        dialogue.backend.choices = &dialogue.choices;
        dialogue.backend.error_odds = PICK(&dialogue.choices, error_odds);
        plan_dialogue(&dialogue);
        play_plan(&dialogue);
        wind_up(&dialogue);
        endings[dialogue.ending]++;
        settled_after_doubt += dialogue.ambiguous && dialogue.ending == SETTLED;
        replies_free(&dialogue.queue);
        buffer_free(&dialogue.transcript);
    }
    assert_true(endings[SETTLED] > DIALOGUES * 3 / 4);
    assert_true(endings[SERVER_GAVE_UP] > 0 && endings[OUT_OF_STEP] > 0 && settled_after_doubt > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_reply_finds_its_request)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
