/* Which lines go to which destination. */
#include "util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "log_outlet.h"
#include "util/clock.h"

#ifdef HAVE_SYSTEMD
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>
#endif

/* The longest wait for a destination that is slow, but not stuck. */
#define PATIENCE_AT_CHANGE SECONDS(1)
#define PATIENCE_AT_END SECONDS(5)

enum destination {
    TO_FILE,
    TO_SYSLOG,
    TO_JOURNAL,
    TO_STDERR,
    DESTINATIONS,
};

static const int priorities[] = {LOG_CRIT, LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG, LOG_DEBUG};

/* The most detailed level that is logged at all, and that each destination gets. */
static _Atomic int overall_level = LEVEL_LOG;
static _Atomic int levels[DESTINATIONS] = {LEVEL_NONE, LEVEL_NONE, LEVEL_NONE, [TO_STDERR] = LEVEL_NOISE};

static pthread_mutex_t syslog_lock = PTHREAD_MUTEX_INITIALIZER;
static struct syslog_names {
    char ident[256];
    int facility;
} syslog_names; /* under syslog_lock */

#ifdef HAVE_SYSTEMD
/* The variable is inherited even where standard error has been redirected since. */
static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (stream == NULL || fstat(STDERR_FILENO, &status) != 0)
        return false;
    char ours[48];
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, ours) == 0;
}
#else
#define stderr_is_journal() false
#define sd_journal_send(...) (void)0
#endif

static void send_to_journal(enum log_level level, const char *message)
{
    (void)level, (void)message;
    sd_journal_send("MESSAGE=%s", message, "PRIORITY=%d", priorities[level], NULL);
}

/* A syslog() that is stuck holds the C library's lock, so no other thread may call its relatives. */
static void send_to_syslog(enum log_level level, const char *message)
{
    static struct syslog_names names; /* syslog() keeps the pointer */
    pthread_mutex_lock(&syslog_lock);
    names = syslog_names;
    pthread_mutex_unlock(&syslog_lock);
    /* Each time, as PAM modules call openlog and closelog too. It only stores its arguments. */
    openlog(names.ident, LOG_PID, names.facility);
    syslog(priorities[level], "%s", message);
}

/* Only what is waiting takes memory. */
static _Alignas(4096) char queues[DESTINATIONS][2][OUTLET_QUEUE_SIZE];
static struct outlet outlets[DESTINATIONS] = {
    [TO_FILE] = OUTLET(NULL, -1, queues[TO_FILE]),
    [TO_SYSLOG] = OUTLET(send_to_syslog, -1, queues[TO_SYSLOG]),
    [TO_JOURNAL] = OUTLET(send_to_journal, -1, queues[TO_JOURNAL]),
    [TO_STDERR] = OUTLET(NULL, STDERR_FILENO, queues[TO_STDERR]),
};

static void drain_all(uint64_t patience)
{
    uint64_t deadline = clock_read() + patience;
    for (size_t i = 0; i < DESTINATIONS; i++)
        outlet_drain(&outlets[i], deadline);
}

void log_hold(void)
{
    outlets_are_held = true;
}

void log_release(void)
{
    log_line_forget_pid();
    outlets_are_held = false;
    drain_all(0);
}

__attribute__((destructor)) void log_flush(void)
{
    outlets_are_held = false;
    drain_all(PATIENCE_AT_END);
}

/* So that each line goes where it was meant to. */
static void prepare_change(enum destination destination)
{
    outlet_drain(&outlets[destination], clock_read() + PATIENCE_AT_CHANGE);
}

int log_open_file(const char *path)
{
    int flags = O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    int file = open(path, O_WRONLY | flags, 0644);
    /* A FIFO that has no reader yet keeps the lines for one. */
    return file < 0 && errno == ENXIO ? open(path, O_RDWR | flags, 0644) : file;
}

void log_use_file(int file)
{
    prepare_change(TO_FILE);
    outlet_use_file(&outlets[TO_FILE], file);
    levels[TO_FILE] = file >= 0 ? LEVEL_NOISE : LEVEL_NONE;
}

void log_use_stderr(enum log_level most_detailed)
{
    bool journal = stderr_is_journal();
    levels[TO_JOURNAL] = journal ? most_detailed : LEVEL_NONE;
    levels[TO_STDERR] = journal ? LEVEL_NONE : most_detailed;
    prepare_change(TO_STDERR);
}

static int facility_named(const char *name)
{
    static const struct {
        const char *name;
        int code;
    } facilities[] = {{"auth", LOG_AUTH},     {"authpriv", LOG_AUTHPRIV}, {"daemon", LOG_DAEMON},
                      {"user", LOG_USER},     {"local0", LOG_LOCAL0},     {"local1", LOG_LOCAL1},
                      {"local2", LOG_LOCAL2}, {"local3", LOG_LOCAL3},     {"local4", LOG_LOCAL4},
                      {"local5", LOG_LOCAL5}, {"local6", LOG_LOCAL6},     {"local7", LOG_LOCAL7}};
    for (size_t i = 0; i < COUNT_OF(facilities); i++) {
        if (strcasecmp(name, facilities[i].name) == 0)
            return facilities[i].code;
    }
    return -1;
}

bool log_use_syslog(const char *ident, const char *facility)
{
    int code = ident && facility ? facility_named(facility) : LOG_DAEMON;
    prepare_change(TO_SYSLOG);
    pthread_mutex_lock(&syslog_lock);
    if (ident != NULL) {
        snprintf(syslog_names.ident, sizeof syslog_names.ident, "%s", ident);
        syslog_names.facility = code < 0 ? LOG_DAEMON : code;
    }
    pthread_mutex_unlock(&syslog_lock);
    levels[TO_SYSLOG] = ident ? LEVEL_LOG : LEVEL_NONE;
    return code >= 0;
}

void log_set_verbose(int verbose)
{
    overall_level = LEVEL_LOG + (verbose > 2 ? 2 : verbose);
}

static bool is_within(enum log_level level, _Atomic int *most_detailed)
{
    return (int)level <= atomic_load_explicit(most_detailed, memory_order_relaxed);
}

bool log_enabled(enum log_level level)
{
    return is_within(level, &overall_level);
}

void log_about(const struct log_subject *subject, enum log_level level, const char *message)
{
    if (!log_enabled(level))
        return;
    int saved_errno = errno;
    struct log_line line;
    log_line_make(&line, subject, level, message);
    /* To make room for it. */
    if (level == LEVEL_FATAL)
        log_flush();
    for (size_t i = 0; i < DESTINATIONS; i++) {
        if (is_within(level, &levels[i]))
            outlet_put(&outlets[i], &line);
    }
    if (level == LEVEL_FATAL)
        log_flush();
    errno = saved_errno;
}

void log_write(enum log_level level, const char *format, ...)
{
    if (!log_enabled(level))
        return;
    char message[MAX_LOG_MESSAGE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    log_about(NULL, level, message);
}
