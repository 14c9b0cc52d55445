#include "wire/replies.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"

enum {
    FIRST_CAPACITY = 16,
    COPY_END = 'c', /* CopyDone or CopyFail: no reply, but Syncs count again after it */
};

static void grow(struct replies *replies)
{
    uint32_t capacity = replies->capacity ? 2 * replies->capacity : FIRST_CAPACITY;
    struct owed *ring = xmalloc(capacity * sizeof *ring);
    for (uint32_t i = 0; i < replies->count; i++)
        ring[i] = *replies_at(replies, i);
    free(replies->ring);
    replies->ring = ring;
    replies->capacity = capacity;
    replies->head = 0;
}

void replies_sent(struct replies *replies, char request, uint8_t purpose, void *subject)
{
    if (request == 'H' || request == 'd')
        return;
    if (request == 'c' || request == 'f') {
        if (replies->count == 0)
            return;
        request = COPY_END;
    } else {
        replies->batch_open = !request_ends_with_ready(request);
    }
    replies->last_syncs = request == 'S' ? MIN(replies->last_syncs, replies->count) + 1 : 0;
    if (replies->count == replies->capacity)
        grow(replies);
    *replies_at(replies, replies->count++) =
        (struct owed){.request = request, .purpose = purpose, .subject = subject};
}

static void drop_first(struct replies *replies)
{
    replies->head++;
    replies->count--;
}

bool replies_take(struct replies *replies, struct owed *entry)
{
    if (replies->count == 0)
        return false;
    *entry = *replies_at(replies, 0);
    drop_first(replies);
    /* Outside COPY the server ignores these. */
    while (replies->count > 0 && replies_at(replies, 0)->request == COPY_END)
        drop_first(replies);
    return true;
}

bool replies_take_skipped(struct replies *replies, struct owed *entry)
{
    if (!replies->skipping || replies->count == 0 || replies_at(replies, 0)->request == 'S')
        return false;
    if (replies->doubtful_syncs > 0 && replies->skipped_in_doubt == 0)
        replies->skipped_in_doubt = replies_at(replies, 0)->request;
    return replies_take(replies, entry);
}

/* During COPY IN the server reads on from behind the first entry and ignores Syncs. If the COPY fails, we
 * cannot know how far it had read: it can fail before reading anything, as in a statement trigger. */
static void end_copy_in(struct replies *replies, bool failed)
{
    struct owed copy = *replies_at(replies, 0);
    uint32_t passed = 0;
    while (1 + passed < replies->count && replies_at(replies, 1 + passed)->request == 'S')
        passed++;
    if (failed)
        replies->doubtful_syncs += passed;
    while (1 + passed < replies->count && replies_at(replies, 1 + passed)->request == COPY_END) {
        passed++;
        if (copy.request == 'Q') /* further ones may end its next COPY */
            break;
    }

    replies->head += passed;
    replies->count -= passed;
    *replies_at(replies, 0) = copy;
    replies->copying_in = false;
    if (replies->count == 1)
        replies->batch_open = !request_ends_with_ready(copy.request);
}

static enum reply_match match_result(char reply)
{
    switch (reply) {
    case 'C': /* CommandComplete */
    case 'I': /* EmptyQueryResponse */
    case 's': /* PortalSuspended */
        return REPLY_FINAL;
    case 'D': /* DataRow */
    case 'G': /* CopyInResponse */
    case 'H': /* CopyOutResponse */
    case 'd': /* CopyData */
    case 'c': /* CopyDone */
        return REPLY_PARTIAL;
    default:
        return REPLY_UNEXPECTED;
    }
}

static enum reply_match final_if(bool expected)
{
    return expected ? REPLY_FINAL : REPLY_UNEXPECTED;
}

static enum reply_match match(char request, char reply)
{
    if (reply == 'E')
        return request_ends_with_ready(request) ? REPLY_PARTIAL : REPLY_FINAL;
    if (reply == 'Z')
        return final_if(request_ends_with_ready(request));
    switch (request) {
    case 'Q':
        return reply == 'T' || match_result(reply) != REPLY_UNEXPECTED ? REPLY_PARTIAL : REPLY_UNEXPECTED;
    case 'E':
        return match_result(reply);
    case 'P':
        return final_if(reply == '1');
    case 'B':
        return final_if(reply == '2');
    case 'C':
        return final_if(reply == '3');
    case 'D':
        return reply == 't' ? REPLY_PARTIAL : final_if(reply == 'T' || reply == 'n');
    case WHOLE_REQUEST:
        return REPLY_PARTIAL;
    case 'F':
        return reply == 'V' ? REPLY_PARTIAL : REPLY_UNEXPECTED;
    default:
        return REPLY_UNEXPECTED;
    }
}

/* Everything but a Sync gets some other reply before ReadyForQuery, which settles the doubt. */
static bool answers_doubtful_sync(const struct replies *replies)
{
    if (replies->doubtful_syncs == 0)
        return false;
    if (replies->count == 0)
        return true;
    const struct owed *first = replies_at(replies, 0);
    return first->request != 'S' && !first->answering;
}

/* If a doubtful Sync was answered, the server runs the requests that were taken as skipped behind it. Only
 * a reply that cannot be the first one's proves that it did not. */
static bool may_have_run_skipped(const struct replies *replies, char reply)
{
    if (replies->skipped_in_doubt == 0)
        return false;
    return reply == 'Z' ? answers_doubtful_sync(replies)
                        : match(replies->skipped_in_doubt, reply) != REPLY_UNEXPECTED;
}

enum reply_match replies_received(struct replies *replies, char reply, struct owed *entry)
{
    if (reply == 'N' || reply == 'A' || reply == 'S' || (reply == 'E' && replies->count == 0))
        return REPLY_UNASKED;
    if (may_have_run_skipped(replies, reply))
        return REPLY_UNEXPECTED;
    if (reply == 'Z') {
        replies->skipping = false;
        if (answers_doubtful_sync(replies)) {
            replies->doubtful_syncs--;
            if (replies->count == 0)
                replies->batch_open = false;
            return REPLY_DOUBTFUL;
        }
    }
    if (replies->count == 0)
        return REPLY_UNEXPECTED;
    if (reply != 'Z' && replies_at(replies, 0)->request != 'S') {
        replies->doubtful_syncs = 0;
        replies->skipped_in_doubt = 0;
    }

    if (reply == 'G')
        replies->copying_in = true;
    else if (replies->copying_in && (reply == 'C' || reply == 'E'))
        end_copy_in(replies, reply == 'E');

    struct owed *first = replies_at(replies, 0);
    enum reply_match result = match(first->request, reply);
    first->answering = true;
    *entry = *first;
    if (result == REPLY_FINAL) {
        replies->skipping = reply == 'E';
        replies_take(replies, entry);
    }
    return result;
}

bool replies_await_copy_data(const struct replies *replies)
{
    return replies->copying_in && replies->count <= 1 + replies->last_syncs;
}

void replies_free(struct replies *replies)
{
    free(replies->ring);
    *replies = (struct replies){0};
}
