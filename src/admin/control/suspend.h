/* SUSPEND: a wait for connections to drain, then a halt of the workers that is held. For the control thread.
 */
#pragma once

#include <stdbool.h>

void suspend_begin(void);
/* From suspend_begin to suspend_end. */
bool suspend_is_on(void);
bool suspend_is_draining(void);
/* Harmless if it is not on. */
void suspend_end(void);
