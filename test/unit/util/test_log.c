#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../seeded.h"
#include "../testing.h"
#include "util/log.h"

#define PREFIX "^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2}\\.[0-9]{3} [^ ]+ \\[[0-9]+\\] "

enum {
    THREADS = 3,
    LINES_EACH = 1000,
};

static int file;

static void capture(int verbose)
{
    file = memfd_create("log", 0);
    log_use_file(file);
    log_use_stderr(LEVEL_NONE);
    log_set_verbose(verbose);
}

static char *captured(void)
{
    static char text[1 << 20];
    log_flush();
    ssize_t size = pread(file, text, sizeof text - 1, 0);
    assert_true(size >= 0);
    text[size] = '\0';
    return text;
}

static void expect_match(const char *text, const char *pattern)
{
    regex_t regex;
    assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB), 0);
    int result = regexec(&regex, text, 0, NULL, 0);
    regfree(&regex);
    if (result != 0)
        fail_msg("\"%s\" does not match \"%s\"", text, pattern);
}

static void lines_have_pgbouncers_format(void **state)
{
    capture(0);
    errno = ENOENT;
    log_write(LEVEL_WARNING, "%d pools", 3);
    assert_int_equal(errno, ENOENT);
    expect_match(captured(), PREFIX "WARNING 3 pools\n$");
}

static void verbosity_adds_levels(void **state)
{
    for (int verbose = 0; verbose < 4; verbose++) {
        capture(verbose);
        for (int level = LEVEL_LOG; level <= LEVEL_NOISE; level++)
            log_write(level, "x");
        assert_non_null(strstr(captured(), " LOG x"));
        assert_int_equal(strstr(captured(), " DEBUG x") != NULL, verbose >= 1);
        assert_int_equal(strstr(captured(), " NOISE x") != NULL, verbose >= 2);
    }
}

static void control_characters_are_escaped(void **state)
{
    capture(0);
    log_write(LEVEL_LOG, "%s", "a\nb\r\x1b\x7f\t%s\xc3\xa9");
    assert_string_equal(strstr(captured(), "] "), "] LOG a\n\tb\\x0d\\x1b\\x7f\t%s\xc3\xa9\n");
}

static void only_printable_utf8_passes_in_either_format(void **state)
{
    /* A lone CSI, an encoded one, a line separator, a right-to-left override and half a character. */
    const char text[] = "\x9b|\xc2\x9b|\xe2\x80\xa8|\xe2\x80"
                        "\xae|\xe2\x82|\xe2\x82\xac\xc2\xa0\x7f";
    for (int json = 1; json >= 0; json--) {
        log_use_json(json);
        capture(0);
        log_write(LEVEL_LOG, "%s", text);
        json_t *object = json_loads(captured(), 0, NULL);
        assert_non_null(
            strstr(json ? json_string_value(json_object_get(object, "message")) : captured(),
                   "\\x9b|\\xc2\\x9b|\\xe2\\x80\\xa8|\\xe2\\x80\\xae|\\xe2\\x82|\xe2\x82\xac\xc2\xa0\\x7f"));
        json_decref(object);
    }
}

static void no_text_of_any_length_starts_a_line(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        char message[4000];
        pick_text(&seed, message, pick(&seed, sizeof message));
        if (round % 10 == 0)
            memset(message, '\1', strlen(message));
        capture(0);
        log_write(LEVEL_LOG, "%s", message);
        const char *c = captured();
        for (; c[1] != '\0'; c++)
            assert_true(*c == '\n' ? c[1] == '\t' : *c == '\t' || (unsigned char)*c >= ' ');
        assert_int_equal(*c, '\n');
    }
}

static void run_threads(void *(*function)(void *), size_t count)
{
    static char names[THREADS] = "abc";
    pthread_t threads[THREADS];
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, function, &names[i]), 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void a_fatal_line_is_written_before_the_call_returns(void **state)
{
    capture(0);
    log_write(LEVEL_LOG, "before");
    log_write(LEVEL_FATAL, "the end");
    char text[256] = "";
    assert_true(pread(file, text, sizeof text - 1, 0) > 0);
    expect_match(text, PREFIX "LOG before\n[^\n]* FATAL the end\n$");
}

static void a_blocked_pipe_gets_each_line_in_order_or_a_count_in_its_place(void **state)
{
    const long lines = 20000;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    capture(0);
    log_use_file(ends[1]);
    for (long i = 0; i < lines; i++)
        log_write(LEVEL_LOG, "%0300ld", i);

    FILE *reader = fdopen(ends[0], "r");
    long next = 0, lost = 0;
    for (char line[512]; next < lines && fgets(line, sizeof line, reader) != NULL;) {
        long number = strtol(strchr(strstr(line, "] ") + 2, ' '), NULL, 10);
        bool is_report = strstr(line, " log lines were lost") != NULL;
        assert_true(is_report || number == next);
        next += is_report ? number : 1;
        lost += is_report ? number : 0;
    }
    assert_int_equal(next, lines);
    assert_in_range(lost, 1, lines - 1);
    log_use_file(-1);
    fclose(reader);
}

static void *write_many(void *name)
{
    for (int i = 0; i < LINES_EACH; i++)
        log_write(LEVEL_LOG, "%c%d", *(char *)name, i);
    return NULL;
}

static void each_threads_lines_stay_whole_and_in_order(void **state)
{
    capture(0);
    run_threads(write_many, THREADS);
    long counts[THREADS] = {0};
    for (char *rest = captured(); *rest != '\0';) {
        const char *message = strrchr(strsep(&rest, "\n"), ' ') + 1;
        assert_in_range(message[0], 'a', 'a' + THREADS - 1);
        assert_int_equal(strtol(message + 1, NULL, 10), counts[message[0] - 'a']++);
    }
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(counts[i], LINES_EACH);
}

static void any_bytes_make_one_json_object(void **state)
{
    (void)state;
    log_use_json(true);
    for (unsigned seed = 0; seed < 200; seed++) {
        char name[400], message[3000];
        unsigned stream = seed;
        pick_text(&stream, name, seed ? pick(&stream, sizeof name) : sizeof name - 1);
        pick_text(&stream, message, seed ? pick(&stream, sizeof message) : sizeof message - 1);
        if (seed == 0) {
            memset(name, 1, strlen(name));
            memset(message, 1, strlen(message));
        }
        capture(0);
        log_about(&(struct log_subject){.id = 7, .database = name, .user = name, .application_name = name},
                  LEVEL_WARNING, message);
        const char *line = captured();
        assert_string_equal(strchr(line, '\n'), "\n");
        json_t *object = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
        const char *level, *text;
        int id;
        assert_int_equal(json_unpack(object, "{s:s, s:i, s:s, s:s}", "level", &level, "id", &id, "user",
                                     &text, "message", &text),
                         0);
        assert_string_equal(level, "WARNING");
        assert_int_equal(id, 7);
        json_decref(object);
    }
    log_use_json(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_make_one_json_object),
        cmocka_unit_test(lines_have_pgbouncers_format),
        cmocka_unit_test(verbosity_adds_levels),
        cmocka_unit_test(control_characters_are_escaped),
        cmocka_unit_test(only_printable_utf8_passes_in_either_format),
        cmocka_unit_test(no_text_of_any_length_starts_a_line),
        cmocka_unit_test(a_fatal_line_is_written_before_the_call_returns),
        cmocka_unit_test(a_blocked_pipe_gets_each_line_in_order_or_a_count_in_its_place),
        cmocka_unit_test(each_threads_lines_stay_whole_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
