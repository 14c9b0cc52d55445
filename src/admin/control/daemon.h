/* The process's place in the system: its user, and running in the background. Failures are logged. */
#pragma once

#include <stdbool.h>

/* Opens /dev/null as each standard stream that is closed, so that no file or socket gets its number. */
void daemon_fill_standard_streams(void);
/* NULL means no change. Fails if the process would go on as root. */
bool daemon_become_user(const char *name);
/* Returns in a new process, which has no terminal. The caller's process waits, and exits with status 0 on
 * daemon_report_ready, or with 1 if the new one ends first. */
bool daemon_detach(void);
void daemon_leave_standard_streams(void);
void daemon_report_ready(void);
