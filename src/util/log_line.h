/* The text of a line of the log. */
#pragma once

#include "log_json.h"

enum {
    MAX_LOG_LINE = MAX_JSON_LINE + 2 /* with a level and a terminator; a line of text is shorter */
};

struct log_line {
    enum log_level level;
    const char *message; /* the part of the text that goes to a daemon, which adds time and level itself */
    const char *end;     /* there is no terminator */
    char text[MAX_LOG_LINE];
};

/* `subject` may be NULL. */
void log_line_make(struct log_line *line, const struct log_subject *subject, enum log_level level,
                   const char *message);
/* For a child process, whose lines need its own pid. */
void log_line_forget_pid(void);
