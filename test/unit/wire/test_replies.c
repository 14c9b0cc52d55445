/* Dialogues with the reply queue, in words separated by spaces:
 *   >PBE     the client sends messages of these types
 *   <TDZ:Q   replies arrive for a request of type Q, and the last one ends it
 *   <TD~Q    the same, but it goes on
 *   <N:-     they are unasked; ":?" is for a doubtful Sync, and ":!" for being out of step
 *   xBE      exactly these are skipped now
 *   settled, unsettled, doubtful (settled but for doubtful Syncs), copying */
#include <stdlib.h>

#include "../testing.h"
#include "wire/replies.h"

static bool receives(struct replies *queue, const char *replies)
{
    const char *mark = strpbrk(replies, ":~");
    for (const char *reply = replies; reply < mark; reply++) {
        struct owed entry = {0};
        enum reply_match match = replies_received(queue, *reply, &entry);
        enum reply_match expected = mark[1] == '-'                      ? REPLY_UNASKED
                                    : mark[1] == '?'                    ? REPLY_DOUBTFUL
                                    : mark[1] == '!'                    ? REPLY_UNEXPECTED
                                    : *mark == ':' && reply + 1 == mark ? REPLY_FINAL
                                                                        : REPLY_PARTIAL;
        if (match != expected ||
            ((match == REPLY_FINAL || match == REPLY_PARTIAL) && entry.request != mark[1]))
            return false;
    }
    return true;
}

static bool skips(struct replies *queue, const char *requests)
{
    for (struct owed entry; replies_take_skipped(queue, &entry); requests++) {
        if (entry.request != *requests)
            return false;
    }
    return *requests == '\0';
}

static bool holds(struct replies *queue, const char *word)
{
    if (word[0] == '>') {
        while (*++word != '\0')
            replies_sent(queue, *word, 0, NULL);
        return true;
    }
    if (word[0] == '<')
        return receives(queue, word + 1);
    if (word[0] == 'x')
        return skips(queue, word + 1);
    const char *state = replies_await_copy_data(queue) ? "copying"
                        : !replies_settled(queue)      ? "unsettled"
                        : queue->doubtful_syncs > 0    ? "doubtful"
                                                       : "settled";
    return strcmp(word, state) == 0;
}

static void play(const char *dialogue)
{
    struct replies queue = {0};
    char *words = xstrdup(dialogue), *rest = words;
    for (const char *word; (word = strsep(&rest, " ")) != NULL;) {
        if (!holds(&queue, word))
            fail_msg("\"%s\" fails at \"%s\"", dialogue, dialogue + (word - words));
    }
    free(words);
    replies_free(&queue);
}

static void simple_requests_end_with_ready(void **state)
{
    play("settled >Q unsettled <TDDC~Q unsettled <Z:Q settled");
    play(">QQF <IZ:Q <CTDEZ:Q x <VZ:F settled");
    play(">Q <HddcCZ:Q settled");
    play(">** <12TDCZ:* <1EZ:* settled");
}

static void a_batch_stays_open_until_sync(void **state)
{
    play(">PDBEH <1:P <tT:D <2:B <DDs:E unsettled >ECS <DC:E <3:C <Z:S settled");
    play(">PQ <1:P <CZ:Q settled");
    play(">Hdcf settled");
}

static void an_error_skips_to_sync(void **state)
{
    play(">PBEQFSQ <E:P xBEQF <Z:S <CZ:Q settled");
    play(">PH <E:P x >Q xQ unsettled >SP x <Z:S <1:P");
    play(">BESQ <2:B <C:E <E~S x <Z:S <CZ:Q settled");
}

static void some_messages_come_at_any_time(void **state)
{
    play("<NAS:- settled >Q <T~Q <NAS:- <CZ:Q <E:-");
}

static void a_wrong_reply_is_out_of_step(void **state)
{
    play("<Z:!");
    play(">P <2:!");
    play(">E <Z:!");
    play(">Q <1:!");
    play(">S <C:!");
}

static void copy_in_ignores_sync(void **state)
{
    play(">ES <G~E copying >dSHd copying >c unsettled <C:E unsettled >S <Z:S settled");
    play(">QdScSdc <GCGCZ:Q settled");
    play(">ESdcS <E:E x <Z:S <Z:S settled");
}

static void a_second_copy_done_does_not_close_the_batch(void **state)
{
    play(">ESccH <GC:E unsettled >S <Z:S settled");
}

static void a_failed_copy_leaves_its_syncs_in_doubt(void **state)
{
    play(">ESdcS <GE:E x <Z:S doubtful >CS <3:C <Z:S settled");
    play(">ESdcS <GE:E x <Z:S doubtful >CS <Z:? <3:C <Z:S settled");
    play(">ES <GE:E unsettled <Z:? settled");
    play(">QSfQ <GEZ:Q <Z:? <CZ:Q settled");
}

/* If the COPY failed before it read the first Sync, the server runs what follows instead of skipping it. */
static void skipping_behind_a_doubtful_sync_needs_proof(void **state)
{
    play(">ESdcPBES <GE:E xPBE <Z:S doubtful >CS <3:C <Z:S settled >P <1:P");
    play(">ESdcQ <GE:E xQ <Z:!");
    play(">ESdcPS <GE:E xP <Z:S >P <1:!");
    play(">ESdcCS <GE:E xC <Z:S >CS <3:!");
}

static void entries_keep_their_order_as_the_queue_grows(void **state)
{
    static char subjects[1000];
    struct replies queue = {0};
    struct owed entry;
    size_t taken = 0;
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        replies_sent(&queue, 'P', (uint8_t)i, &subjects[i]);
        if (i % 3 == 0) {
            assert_int_equal(replies_received(&queue, '1', &entry), REPLY_FINAL);
            assert_ptr_equal(entry.subject, &subjects[taken++]);
        }
    }
    for (; replies_take(&queue, &entry); taken++) {
        assert_ptr_equal(entry.subject, &subjects[taken]);
        assert_int_equal(entry.purpose, (uint8_t)taken);
    }
    assert_int_equal(taken, COUNT_OF(subjects));
    replies_free(&queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simple_requests_end_with_ready),
        cmocka_unit_test(a_batch_stays_open_until_sync),
        cmocka_unit_test(an_error_skips_to_sync),
        cmocka_unit_test(some_messages_come_at_any_time),
        cmocka_unit_test(a_wrong_reply_is_out_of_step),
        cmocka_unit_test(copy_in_ignores_sync),
        cmocka_unit_test(a_second_copy_done_does_not_close_the_batch),
        cmocka_unit_test(a_failed_copy_leaves_its_syncs_in_doubt),
        cmocka_unit_test(skipping_behind_a_doubtful_sync_needs_proof),
        cmocka_unit_test(entries_keep_their_order_as_the_queue_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
