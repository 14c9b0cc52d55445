#include "util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_MESSAGE = 2048,
    MAX_PREFIX = 96,
    MAX_LINE = MAX_PREFIX + 4 * MAX_MESSAGE,
    BATCH_SIZE = 2 * MAX_LINE,
};

static const char *const level_names[] = {"FATAL", "ERROR", "WARNING", "LOG", "DEBUG", "NOISE"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int log_file = -1;      /* under lock */
static bool use_stderr = true; /* under lock */
static _Atomic int most_detailed = LEVEL_LOG;

static _Thread_local struct {
    bool batching;
    size_t size;
    char lines[BATCH_SIZE];
    time_t second; /* the time that the next three fields were made for */
    char clock[24];
    char zone[16];
    pid_t pid;
} pending;

int log_open_file(const char *path)
{
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
}

void log_configure(int file, bool to_stderr, int verbose)
{
    log_flush();
    pthread_mutex_lock(&lock);
    if (log_file >= 0)
        close(log_file);
    log_file = file;
    use_stderr = to_stderr;
    pthread_mutex_unlock(&lock);
    most_detailed = LEVEL_LOG + (verbose > 2 ? 2 : verbose);
}

bool log_enabled(enum log_level level)
{
    return (int)level <= atomic_load_explicit(&most_detailed, memory_order_relaxed);
}

static void write_all(int file, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t written = write(file, data, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return;
        data += written;
        size -= (size_t)written;
    }
}

void log_flush(void)
{
    if (pending.size == 0)
        return;
    pthread_mutex_lock(&lock);
    if (log_file >= 0)
        write_all(log_file, pending.lines, pending.size);
    if (use_stderr)
        write_all(STDERR_FILENO, pending.lines, pending.size);
    pthread_mutex_unlock(&lock);
    pending.size = 0;
}

void log_start_batching(void)
{
    pending.batching = true;
}

static char *put_prefix(char *out, enum log_level level)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (now.tv_sec != pending.second) {
        struct tm local;
        localtime_r(&now.tv_sec, &local);
        strftime(pending.clock, sizeof pending.clock, "%Y-%m-%d %H:%M:%S", &local);
        strftime(pending.zone, sizeof pending.zone, "%Z", &local);
        pending.second = now.tv_sec;
        pending.pid = getpid();
    }
    return out + snprintf(out, MAX_PREFIX, "%s.%03d %s [%d] %s ", pending.clock, (int)(now.tv_nsec / 1000000),
                          pending.zone, (int)pending.pid, level_names[level]);
}

static char *put_escaped(char *out, const char *message)
{
    for (const unsigned char *c = (const unsigned char *)message; *c != '\0'; c++) {
        if (*c == '\n')
            out = stpcpy(out, "\n\t");
        else if ((*c < ' ' && *c != '\t') || *c == 0x7f)
            out += snprintf(out, sizeof "\\xff", "\\x%02x", *c);
        else
            *out++ = (char)*c;
    }
    return out;
}

void log_write(enum log_level level, const char *format, ...)
{
    if (!log_enabled(level))
        return;
    int saved_errno = errno;
    char message[MAX_MESSAGE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    if (pending.size + MAX_LINE > BATCH_SIZE)
        log_flush();
    char *end = put_escaped(put_prefix(pending.lines + pending.size, level), message);
    *end++ = '\n';
    pending.size = (size_t)(end - pending.lines);
    if (!pending.batching || level == LEVEL_FATAL)
        log_flush();
    errno = saved_errno;
}
