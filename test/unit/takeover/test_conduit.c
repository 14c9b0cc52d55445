#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../../src/takeover/conduit.h"
#include "../seeded.h"
#include "../testing.h"

enum {
    LETTERS = 12,
    LARGE_BODY = 300 * 1024, /* more than a socket takes at once */
};

static int start(void **state)
{
    workers_start(1);
    return 0;
}

static struct conduit *open_one_end(int *other)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    *other = ends[1];
    return conduit_open(ends[0]);
}

static ino_t identity_of(int fd)
{
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    return status.st_ino;
}

static void header_is_the_same_in_every_version(void **state)
{
    int other;
    struct conduit *conduit = open_one_end(&other);
    struct letter *letter = letter_new('H', 0x0102030405060708);
    buffer_printf(&letter->body, "body");
    conduit_send(conduit, letter);
    conduit_close(conduit);
    char got_bytes[64];
    ssize_t size = read(other, got_bytes, sizeof got_bytes);
    assert_bytes_equal(((struct bytes){got_bytes, (size_t)size}), BYTES("H\0\1\2\3\4\5\6\7\10\0\0\0\4body"));
    close(other);
}

/* It depends only on the stream, but for its descriptors. */
static struct letter *some_letter(unsigned *stream)
{
    struct letter *letter = letter_new((char)pick(stream, 256), 0);
    pick_bytes(stream, &letter->token, sizeof letter->token);
    size_t size = pick(stream, one_in(stream, 20) ? LARGE_BODY : 40);
    pick_bytes(stream, buffer_extend(&letter->body, size), size);
    for (size_t count = pick(stream, MAX_LETTER_FDS + 1); letter->fd_count < count;)
        letter->fds[letter->fd_count++] = socket(AF_UNIX, SOCK_STREAM, 0);
    return letter;
}

static void letters_arrive_whole_with_their_own_descriptors(void **state)
{
    for (unsigned seed = 0; seed < 40; seed++) {
        int other;
        struct conduit *from = open_one_end(&other), *to = conduit_open(other);
        ino_t identities[LETTERS][MAX_LETTER_FDS] = {0};
        unsigned stream = seed;
        for (size_t i = 0; i < LETTERS; i++) {
            struct letter *letter = some_letter(&stream);
            for (unsigned k = 0; k < letter->fd_count; k++)
                identities[i][k] = identity_of(letter->fds[k]);
            conduit_send(from, letter);
        }
        stream = seed;
        for (size_t i = 0; i < LETTERS; i++) {
            struct letter *expected = some_letter(&stream), *letter;
            while ((letter = conduit_await(to, 0)) == NULL)
                assert_null(conduit_await(from, 0));
            assert_true(letter->type == expected->type && letter->token == expected->token);
            assert_bytes_equal(buffer_bytes(&letter->body), buffer_bytes(&expected->body));
            assert_true(letter_has_fds(letter, expected->fd_count));
            for (unsigned k = 0; k < letter->fd_count; k++)
                assert_int_equal(identity_of(letter->fds[k]), identities[i][k]);
            letter_free(letter);
            letter_free(expected);
        }
        conduit_close(from);
        conduit_close(to);
    }
}

static void impossible_headers_give_no_letter(void **state)
{
    const struct bytes headers[] = {
        BYTES("O\1\0\0\0\0\0\0\0\0\0\0\0\0"), /* a descriptor that has not come */
        BYTES("O\3\0\0\0\0\0\0\0\0\0\0\0\0"),
        BYTES("O\0\0\0\0\0\0\0\0\0\377\0\0\0"),
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        int other;
        struct conduit *conduit = open_one_end(&other);
        assert_int_equal(write(other, headers[i].data, headers[i].size), headers[i].size);
        assert_null(conduit_await(conduit, SECONDS(600)));
        conduit_close(conduit);
        close(other);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(header_is_the_same_in_every_version),
        cmocka_unit_test(letters_arrive_whole_with_their_own_descriptors),
        cmocka_unit_test(impossible_headers_give_no_letter),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
