/* The process's place in the system: its user, and running in the background. Failures are logged. */
#pragma once

#include "config/config.h"

/* Opens /dev/null as each standard stream that is closed, so that no file or socket gets its number. */
void daemon_fill_standard_streams(void);
/* NULL means no change. Fails if the process would go on as root. */
bool daemon_become_user(const char *name);
/* Before any thread starts: no core dumps, and no privileges from set-id programs unless PAM may need them.
 */
void daemon_restrict(const struct config *config);
/* Warns of what a new configuration would need, and the process has given up. */
void daemon_review_restrictions(const struct config *before, const struct config *next);
/* Returns in a new process, which has no terminal. The caller's process waits, and exits with status 0 on
 * daemon_report_ready, or with 1 if the new one ends first. */
bool daemon_detach(void);
void daemon_leave_standard_streams(void);
void daemon_report_ready(void);
