#include "util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "log_json.h"

#ifdef HAVE_SYSTEMD
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>
#endif

enum {
    MAX_PREFIX = 96,
    MAX_LINE = MAX_JSON_LINE + 1, /* a line of text is shorter */
    BATCH_SIZE = MAX_LINE + 8192,
};

static const struct {
    const char *name;
    int priority;
} levels[] = {{"FATAL", LOG_CRIT}, {"ERROR", LOG_ERR},   {"WARNING", LOG_WARNING},
              {"LOG", LOG_INFO},   {"DEBUG", LOG_DEBUG}, {"NOISE", LOG_DEBUG}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int log_file = -1;   /* under lock */
static char *syslog_ident;  /* under lock; syslog() keeps the pointer */
static int syslog_facility; /* under lock */

/* The most detailed level that is logged at all, and that each destination gets. */
static _Atomic int overall_level = LEVEL_LOG;
static _Atomic int stderr_level = LEVEL_NOISE, journal_level = LEVEL_NONE, syslog_level = LEVEL_NONE;
static atomic_bool is_json;

static _Thread_local struct {
    bool batching;
    bool for_stderr; /* the same for all lines of a batch */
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

void log_use_file(int file)
{
    log_flush();
    pthread_mutex_lock(&lock);
    if (log_file >= 0)
        close(log_file);
    log_file = file;
    pthread_mutex_unlock(&lock);
}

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

void log_use_stderr(enum log_level most_detailed)
{
    log_flush();
    bool journal = stderr_is_journal();
    journal_level = journal ? most_detailed : LEVEL_NONE;
    stderr_level = journal ? LEVEL_NONE : most_detailed;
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
    pthread_mutex_lock(&lock);
    closelog();
    free(syslog_ident);
    syslog_ident = ident ? xstrdup(ident) : NULL;
    syslog_facility = code < 0 ? LOG_DAEMON : code;
    syslog_level = ident ? LEVEL_LOG : LEVEL_NONE;
    pthread_mutex_unlock(&lock);
    return code >= 0;
}

void log_use_json(bool json)
{
    json_object_seed(0);
    is_json = json;
}

void log_set_verbose(int verbose)
{
    overall_level = LEVEL_LOG + (verbose > 2 ? 2 : verbose);
}

void log_after_fork(void)
{
    pending.second = 0;
}

static bool is_within(enum log_level level, _Atomic int *most_detailed)
{
    return (int)level <= atomic_load_explicit(most_detailed, memory_order_relaxed);
}

bool log_enabled(enum log_level level)
{
    return is_within(level, &overall_level);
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
    if (pending.for_stderr)
        write_all(STDERR_FILENO, pending.lines, pending.size);
    pthread_mutex_unlock(&lock);
    pending.size = 0;
}

void log_start_batching(void)
{
    pending.batching = true;
}

static struct timespec read_clock(void)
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
    return now;
}

static char *put_prefix(char *out, struct timespec now, enum log_level level)
{
    return out + snprintf(out, MAX_PREFIX, "%s.%03d %s [%d] %s ", pending.clock, (int)(now.tv_nsec / 1000000),
                          pending.zone, (int)pending.pid, levels[level].name);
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

static char *put_text(char *out, const struct log_subject *subject, const char *message)
{
    if (subject == NULL)
        return put_escaped(out, message);
    char whole[MAX_LOG_MESSAGE];
    snprintf(whole, sizeof whole, "%c-%p: %s/%s@%s %s", subject->is_server ? 'S' : 'C', subject->self,
             subject->database ? subject->database : "(nodb)", subject->user ? subject->user : "(nouser)",
             subject->address, message);
    return put_escaped(out, whole);
}

static void send_to_syslog(enum log_level level, const char *message)
{
    pthread_mutex_lock(&lock);
    if (syslog_ident != NULL) {
        /* Each time, as PAM modules call openlog and closelog too. It only stores its arguments. */
        openlog(syslog_ident, LOG_PID, syslog_facility);
        syslog(levels[level].priority, "%s", message);
    }
    pthread_mutex_unlock(&lock);
}

void log_about(const struct log_subject *subject, enum log_level level, const char *message)
{
    if (!log_enabled(level))
        return;
    int saved_errno = errno;
    bool for_stderr = is_within(level, &stderr_level);
    if (pending.size + MAX_LINE > BATCH_SIZE || pending.for_stderr != for_stderr)
        log_flush();
    pending.for_stderr = for_stderr;
    struct timespec now = read_clock();
    char *escaped = pending.lines + pending.size, *end;
    if (is_json) {
        end = put_json(escaped, now, pending.pid, levels[level].name, subject, message);
    } else {
        escaped = put_prefix(escaped, now, level);
        end = put_text(escaped, subject, message);
    }
    *end = '\0';
    if (is_within(level, &syslog_level))
        send_to_syslog(level, escaped);
    if (is_within(level, &journal_level))
        sd_journal_send("MESSAGE=%s", escaped, "PRIORITY=%d", levels[level].priority, NULL);
    *end++ = '\n';
    pending.size = (size_t)(end - pending.lines);
    if (!pending.batching || level == LEVEL_FATAL)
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
