/* Model clients: they send tagged requests, misbehave as the plan allows, and check every reply. */
#pragma once

#include "schedule.h"

void clients_start(const struct plan *given);
/* Whether the plan's requests are used up and every client has left. */
bool clients_are_done(void);
/* Their waits so far do not count. */
void clients_excuse_waits(void);
/* Fails if some client has waited for longer than the plan explains. */
void clients_require_progress(void);
