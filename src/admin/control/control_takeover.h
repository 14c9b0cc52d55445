/* What a takeover does to the process as a whole. */
#pragma once

#include "takeover/takeover.h"

extern const struct takeover_hooks process_hooks;

/* False once another process has taken its place. */
bool control_is_in_charge(void);
/* Tells the pidfile and the service manager which process is the pooler. A failure is logged at `level`. */
bool control_point_at(int pid, enum log_level level);
/* Whether the shutdown was the new process's wish, which counts once: a service manager signals both. */
bool control_take_relayed_shutdown(void);
