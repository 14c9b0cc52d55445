/* The garbage collector: timeouts, and the upkeep of idle connections. */
#pragma once

/* For each worker. */
void sweep_start(void);
