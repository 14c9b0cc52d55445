#include "log_line.h"

#include <jansson.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "util/utf8.h"

static const char *const level_names[] = {"FATAL", "ERROR", "WARNING", "LOG", "DEBUG", "NOISE"};

static atomic_bool is_json;

static _Thread_local struct {
    time_t second; /* the time that the rest was made for */
    char clock[24];
    char zone_and_pid[40];
    pid_t pid;
} stamp;

void log_use_json(bool json)
{
    json_object_seed(0);
    is_json = json;
}

void log_line_forget_pid(void)
{
    stamp.second = 0;
}

static struct timespec read_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (now.tv_sec != stamp.second) {
        struct tm local;
        char zone[16];
        localtime_r(&now.tv_sec, &local);
        strftime(stamp.clock, sizeof stamp.clock, "%Y-%m-%d %H:%M:%S.", &local);
        strftime(zone, sizeof zone, "%Z", &local);
        stamp.second = now.tv_sec;
        stamp.pid = getpid();
        snprintf(stamp.zone_and_pid, sizeof stamp.zone_and_pid, " %s [%d] ", zone, (int)stamp.pid);
    }
    return now;
}

static char *put_prefix(char *out, struct timespec now, enum log_level level)
{
    out = stpcpy(out, stamp.clock);
    for (long unit = 100000000; unit >= 1000000; unit /= 10)
        *out++ = (char)('0' + now.tv_nsec / unit % 10);
    return stpcpy(stpcpy(stpcpy(out, stamp.zone_and_pid), level_names[level]), " ");
}

/* Only a message of the pooler's own begins a line, so any other goes on behind a tab. */
static char *put_escaped(char *out, struct bytes text)
{
    for (const char *newline; (newline = memchr(text.data, '\n', text.size)) != NULL;) {
        size_t size = (size_t)(newline - text.data);
        out = stpcpy(utf8_put_printable(out, bytes_first(text, size), "\t"), "\n\t");
        text = bytes_after(text, size + 1);
    }
    return utf8_put_printable(out, text, "\t");
}

static char *put_text(char *out, const struct log_subject *subject, const char *message)
{
    if (subject == NULL)
        return put_escaped(out, bytes_first(bytes_of(message), MAX_LOG_MESSAGE));
    char whole[MAX_LOG_MESSAGE];
    snprintf(whole, sizeof whole, "%c-%p: %s/%s@%s %s", subject->is_server ? 'S' : 'C', subject->self,
             subject->database ? subject->database : "(nodb)", subject->user ? subject->user : "(nouser)",
             subject->address, message);
    return put_escaped(out, bytes_of(whole));
}

void log_line_make(struct log_line *line, const struct log_subject *subject, enum log_level level,
                   const char *message)
{
    struct timespec now = read_clock();
    line->level = level;
    line->message = line->end = line->text;
    if (is_json)
        line->end = put_json(line->text, now, stamp.pid, level_names[level], subject, message);
    /* JSON takes memory, and the line may be about there being none. */
    if (line->end == line->text) {
        char *start = put_prefix(line->text, now, level);
        line->message = start;
        line->end = put_text(start, subject, message);
    }
}
