#pragma once

/* Starts a detached thread that takes no signals, as those are the control thread's. Returns 0 or an errno.
 */
int thread_start(const char *name, void *(*run)(void *context), void *context);
