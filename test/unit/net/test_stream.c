#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../testing.h"
#include "net/stream.h"

static struct watched {
    struct stream stream;
    struct buffer input;
    int error;
    bool is_released;
} watched;

static void on_input(struct stream *stream)
{
    buffer_append_bytes(&watched.input, stream_input(stream));
    stream_consume(stream, stream_input(stream).size);
    stream_write(stream, bytes_of("answer"));
}

static void on_ended(struct stream *stream, int error)
{
    watched.error = error;
    stream_close(stream);
}

static void on_released(struct stream *stream)
{
    watched.is_released = true;
}

static void open_stream(int fd)
{
    static const struct stream_events events = {
        .input = on_input, .ended = on_ended, .released = on_released};
    watched = (struct watched){0};
    stream_open(&watched.stream, fd, false, &events);
}

static void run_until_released(void)
{
    while (!watched.is_released)
        uv_run(worker_loop(), UV_RUN_NOWAIT);
    buffer_free(&watched.input);
}

static void input_that_came_before_the_accept_is_answered_in_the_first_turn(void **state)
{
    int ends[2];
    char answer[16];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(write(ends[1], "hello", 5), 5);
    open_stream(ends[0]);
    uv_run(worker_loop(), UV_RUN_NOWAIT);
    assert_bytes_equal(buffer_bytes(&watched.input), BYTES("hello"));
    assert_int_equal(read(ends[1], answer, sizeof answer), strlen("answer"));
    close(ends[1]);
    run_until_released();
    assert_int_equal(watched.error, 0);
}

static void a_descriptor_that_the_kernel_will_not_watch_ends_its_stream(void **state)
{
    int fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    open_stream(fd);
    run_until_released();
    assert_int_not_equal(watched.error, 0);
    assert_int_equal(fcntl(fd, F_GETFD), -1);
}

static void on_ring(struct alarm *alarm)
{
    watched.is_released = true;
}

static void an_alarm_for_the_beginning_of_time_rings_in_a_busy_loop(void **state)
{
    struct alarm alarm;
    watched = (struct watched){0};
    alarm_init(&alarm, on_ring);
    alarm_set(&alarm, 0);
    run_until_released();
    assert_false(alarm_is_set(&alarm));
}

static int start(void **state)
{
    workers_start(1);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(input_that_came_before_the_accept_is_answered_in_the_first_turn),
        cmocka_unit_test(a_descriptor_that_the_kernel_will_not_watch_ends_its_stream),
        cmocka_unit_test(an_alarm_for_the_beginning_of_time_rings_in_a_busy_loop),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
