#include "log_outlet.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/thread.h"

#define STUCK_AFTER SECONDS(1)
/* Waking the writer costs more than writing a line. So once it has written PROMPT_BATCHES without a lull, it
 * pauses after each, and whoever logs meanwhile makes no system call at all. */
#define LULL MILLISECONDS(100)
#define PAUSE MILLISECONDS(25)
enum {
    PROMPT_BATCHES = 20,
    KEPT_SIZE = 16 * 1024, /* of a queue; the pages of a larger batch go back to the system */
    FILE_CHECK_INTERVAL_MS = 100,
};

atomic_bool outlets_are_held;

/* The caller holds the lock. */
static void adopt_next_file(struct outlet *outlet)
{
    if (!outlet->has_next_file)
        return;
    if (outlet->file >= 0)
        close(outlet->file);
    outlet->file = outlet->next_file;
    outlet->has_next_file = false;
}

/* A reload may bring a file that works, while the old one stays stuck. */
static void await_room(struct outlet *outlet)
{
    poll(&(struct pollfd){.fd = outlet->file, .events = POLLOUT}, 1, FILE_CHECK_INTERVAL_MS);
    pthread_mutex_lock(&outlet->lock);
    adopt_next_file(outlet);
    pthread_mutex_unlock(&outlet->lock);
}

/* A pipe takes this much whole or not at all, so the lines of two processes do not mix. */
static struct bytes atomic_part(struct bytes lines)
{
    const char *last = lines.size > PIPE_BUF ? memrchr(lines.data, '\n', PIPE_BUF) : NULL;
    return bytes_first(lines, last ? (size_t)(last + 1 - lines.data) : PIPE_BUF);
}

/* Returns what could not be written. */
static struct bytes write_all(struct outlet *outlet, struct bytes lines, bool is_regular)
{
    while (lines.size > 0 && outlet->file >= 0) {
        ssize_t written = write(outlet->file, lines.data, is_regular ? lines.size : atomic_part(lines).size);
        if (written > 0) {
            outlet->moved_at = clock_read();
            outlet->is_in_mid_line = lines.data[written - 1] != '\n';
            lines = bytes_after(lines, (size_t)written);
        } else if (written < 0 && errno == EAGAIN) {
            await_room(outlet);
        } else if (written == 0 || errno != EINTR) {
            break;
        }
    }
    return lines;
}

/* Returns how many were lost. */
static uint64_t write_lines(struct outlet *outlet, struct bytes lines)
{
    struct stat status;
    bool is_regular = fstat(outlet->file, &status) == 0 && S_ISREG(status.st_mode);
    if (outlet->is_in_mid_line && !(is_regular && status.st_size == 0))
        write_all(outlet, bytes_of("\n"), is_regular);
    struct bytes left = write_all(outlet, lines, is_regular);
    uint64_t lost = 0;
    for (size_t i = 0; i < left.size; i++)
        lost += left.data[i] == '\n' && (i + 1 == left.size || left.data[i + 1] != '\t');
    return lost;
}

/* In the queue, a message is its level and then a C string. */
static void send_messages(struct outlet *outlet, struct bytes messages)
{
    for (; messages.size > 0; messages = bytes_after(messages, strlen(messages.data + 1) + 2)) {
        outlet->send((enum log_level)messages.data[0], messages.data + 1);
        outlet->moved_at = clock_read();
    }
}

static size_t put_record(const struct outlet *outlet, const struct log_line *line, char *out)
{
    const char *start = outlet->send ? line->message : line->text;
    char *end = out;
    if (outlet->send != NULL)
        *end++ = (char)line->level;
    end = mempcpy(end, start, (size_t)(line->end - start));
    *end++ = outlet->send ? '\0' : '\n';
    return (size_t)(end - out);
}

/* Returns how many were lost. */
static uint64_t deliver(struct outlet *outlet, struct bytes records)
{
    if (outlet->send == NULL)
        return write_lines(outlet, records);
    send_messages(outlet, records);
    return 0;
}

static void report_losses(struct outlet *outlet)
{
    if (outlet->lost == 0)
        return;
    char message[128], record[MAX_LOG_LINE];
    snprintf(message, sizeof message,
             "%" PRIu64 " log lines were lost here, as this destination was blocked or full", outlet->lost);
    struct log_line line;
    log_line_make(&line, NULL, LEVEL_WARNING, message);
    if (deliver(outlet, (struct bytes){record, put_record(outlet, &line, record)}) == 0)
        outlet->lost = 0;
}

/* The caller holds the lock, which this lets go while it writes. */
static void write_batch(struct outlet *outlet)
{
    struct bytes batch = {outlet->queues[outlet->filling], outlet->size};
    uint64_t dropped = outlet->dropped, count = outlet->queued_count;
    outlet->filling ^= 1;
    outlet->size = outlet->dropped = 0;
    outlet->is_writing = true;
    pthread_mutex_unlock(&outlet->lock);

    report_losses(outlet);
    outlet->lost += deliver(outlet, batch) + dropped;
    if (dropped > 0)
        report_losses(outlet);
    if (batch.size > KEPT_SIZE)
        madvise((char *)batch.data, batch.size, MADV_DONTNEED);

    pthread_mutex_lock(&outlet->lock);
    adopt_next_file(outlet);
    outlet->is_writing = false;
    outlet->done_count = count;
    pthread_cond_broadcast(&outlet->written);
}

static void *run_writer(void *context)
{
    struct outlet *outlet = context;
    uint64_t written_at = 0;
    for (unsigned batches = 0;; batches++) {
        pthread_mutex_lock(&outlet->lock);
        while (outlet->size == 0)
            pthread_cond_wait(&outlet->filled, &outlet->lock);
        write_batch(outlet);
        bool is_pressed = outlet->size > KEPT_SIZE;
        pthread_mutex_unlock(&outlet->lock);
        if (clock_expired(outlet->moved_at, written_at, LULL))
            batches = 0;
        written_at = outlet->moved_at;
        if (batches >= PROMPT_BATCHES && !is_pressed)
            usleep(PAUSE);
    }
    return NULL;
}

/* The caller holds the lock. If it fails, the next line tries again. */
static void start_writer(struct outlet *outlet)
{
    if (!outlet->has_writer && outlet->size > 0 && !outlets_are_held) {
        outlet->moved_at = clock_read();
        outlet->has_writer = thread_start("log", run_writer, outlet) == 0;
    }
}

void outlet_put(struct outlet *outlet, const struct log_line *line)
{
    pthread_mutex_lock(&outlet->lock);
    bool wakes = outlet->size == 0 && !outlet->is_writing;
    if (outlet->size + MAX_LOG_LINE > OUTLET_QUEUE_SIZE)
        outlet->dropped++;
    else
        outlet->size += put_record(outlet, line, outlet->queues[outlet->filling] + outlet->size);
    outlet->queued_count++;
    if (wakes)
        outlet->moved_at = clock_read();
    start_writer(outlet);
    pthread_mutex_unlock(&outlet->lock);
    if (wakes)
        pthread_cond_signal(&outlet->filled);
}

void outlet_drain(struct outlet *outlet, uint64_t deadline)
{
    pthread_mutex_lock(&outlet->lock);
    start_writer(outlet);
    for (uint64_t count = outlet->queued_count; outlet->has_writer && outlet->done_count < count;) {
        uint64_t stuck_at = outlet->moved_at + STUCK_AFTER, until = stuck_at < deadline ? stuck_at : deadline;
        if (clock_read() >= until)
            break;
        struct timespec time = {(time_t)(until / SECONDS(1)), (long)(until % SECONDS(1)) * 1000};
        pthread_cond_clockwait(&outlet->written, &outlet->lock, CLOCK_MONOTONIC, &time);
    }
    pthread_mutex_unlock(&outlet->lock);
}

void outlet_use_file(struct outlet *outlet, int file)
{
    pthread_mutex_lock(&outlet->lock);
    if (outlet->has_next_file && outlet->next_file >= 0)
        close(outlet->next_file);
    outlet->next_file = file;
    outlet->has_next_file = true;
    if (!outlet->is_writing)
        adopt_next_file(outlet);
    pthread_mutex_unlock(&outlet->lock);
}
