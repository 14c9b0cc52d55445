/* Buffers, the roster and lists, each against a plain array. */
#include "../seeded.h"
#include "../testing.h"
#include "util/list.h"
#include "util/roster.h"

enum {
    MAX_HELD = 1 << 15,
    MAX_CHUNK = 5000,
    ITEMS = 300,
};

struct queue {
    struct buffer buffer;
    char model[MAX_HELD + MAX_CHUNK];
    size_t size;
};

static void add_to_queue(struct queue *queue, unsigned *seed)
{
    size_t size = pick(seed, one_in(seed, 8) ? MAX_CHUNK : 300);
    char *chunk = queue->model + queue->size;
    pick_text(seed, chunk, size);
    queue->size += size;
    if (one_in(seed, 3))
        buffer_printf(&queue->buffer, "%s", chunk);
    else if (one_in(seed, 2))
        memcpy(buffer_extend(&queue->buffer, size), chunk, size);
    else
        buffer_append(&queue->buffer, chunk, size);
}

static void take_from_queue(struct queue *queue, unsigned *seed)
{
    size_t size = one_in(seed, 8) ? queue->size : pick(seed, queue->size + 1);
    buffer_consume(&queue->buffer, size);
    queue->size -= size;
    memmove(queue->model, queue->model + size, queue->size);
    if (queue->size == 0)
        assert_null(queue->buffer.data);
}

/* Several at once, as they hand blocks to each other. */
static void buffers_are_byte_queues(void **state)
{
    static struct queue queues[3];
    unsigned seed = 1;
    for (int step = 0; step < 20000; step++) {
        struct queue *queue = &PICK(&seed, queues);
        if (queue->size >= MAX_HELD || one_in(&seed, 4))
            take_from_queue(queue, &seed);
        else if (one_in(&seed, 8))
            memset(buffer_reserve(&queue->buffer, 700), 'x', 700);
        else if (one_in(&seed, 8))
            assert_int_equal(strlen(buffer_string(&queue->buffer)), queue->size);
        else
            add_to_queue(queue, &seed);
        assert_bytes_equal(buffer_bytes(&queue->buffer), ((struct bytes){queue->model, queue->size}));
    }
    for (size_t i = 0; i < COUNT_OF(queues); i++)
        buffer_free(&queues[i].buffer);
}

static void a_buffer_copies_and_holds_in_proportion_to_its_contents(void **state)
{
    struct buffer buffer = {0};
    size_t moved = 0, total = 0;
    for (int step = 0; step < 200000; step++, total += 10) {
        const char *before = buffer_bytes(&buffer).data;
        buffer_append(&buffer, "0123456789", 10);
        if (buffer_bytes(&buffer).data != before)
            moved += buffer_size(&buffer);
        if (step >= 10000)
            buffer_consume(&buffer, 10);
    }
    assert_true(moved <= 3 * total);
    assert_true(buffer.capacity <= 3 * buffer_size(&buffer));
    buffer_free(&buffer);
}

static void more_buffers_than_spare_blocks_stay_apart(void **state)
{
    static struct buffer buffers[1500];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            buffer_printf(&buffers[i], "%zu", i);
        for (size_t i = 0; i < COUNT_OF(buffers); i++) {
            assert_int_equal(strtoul(buffer_string(&buffers[i]), NULL, 10), i);
            buffer_free(&buffers[i]);
        }
    }
    buffer_release_spares();
}

struct member {
    bool present;
    uint32_t number;
};

static void roster_items_keep_their_numbers(void **state)
{
    struct member members[ITEMS] = {0};
    struct roster roster = {0};
    unsigned seed = 2, count = 0, most = 0;
    assert_null(roster_get(&roster, 0));
    for (int step = 0; step < 3000; step++) {
        struct member *member = &PICK(&seed, members);
        if (member->present) {
            roster_remove(&roster, member->number);
            assert_null(roster_get(&roster, member->number));
            count--;
        } else {
            member->number = roster_add(&roster, member);
            most += ++count > most;
        }
        member->present = !member->present;

        uint32_t cursor = 0, seen = 0;
        for (; (member = roster_next(&roster, &cursor)) != NULL; seen++) {
            assert_true(member->present && member->number == cursor - 1);
            assert_ptr_equal(roster_get(&roster, member->number), member);
        }
        assert_true(seen == count && roster.count == count && roster.end == most);
    }
    free(roster.items);
    buffer_free(&roster.free_numbers);
}

struct letter {
    char value;
    struct list link;
};

static void expect_letters(struct list *head, const char *expected)
{
    list_each(link, head) {
        assert_ptr_equal(link->next->previous, link);
        assert_int_equal(CONTAINER_OF(link, struct letter, link)->value, *expected++);
    }
    assert_string_equal(expected, "");
}

static void lists_keep_order_through_splicing_and_removal(void **state)
{
    struct letter letters[] = {{'a'}, {'b'}, {'c'}, {'d'}};
    struct list first, second;
    list_init(&first);
    list_init(&second);
    assert_null(list_first(&first, struct letter, link));
    list_append(&first, &letters[1].link);
    list_prepend(&first, &letters[0].link);
    list_splice(&first, &second);
    list_append(&second, &letters[2].link);
    list_append(&second, &letters[3].link);
    list_splice(&first, &second);
    expect_letters(&first, "abcd");
    expect_letters(&second, "");

    list_remove(&letters[1].link);
    list_remove(&letters[1].link);
    expect_letters(&first, "acd");
    list_each_safe(link, &first)
        list_remove(link);
    assert_true(list_empty(&first) && list_empty(&letters[0].link));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_are_byte_queues),
        cmocka_unit_test(a_buffer_copies_and_holds_in_proportion_to_its_contents),
        cmocka_unit_test(more_buffers_than_spare_blocks_stay_apart),
        cmocka_unit_test(roster_items_keep_their_numbers),
        cmocka_unit_test(lists_keep_order_through_splicing_and_removal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
