/* Turning waiting requests away: when the queue is full, and when they have waited too long. */
#pragma once

#include "exchange.h"

/* Refuses the latest waiters beyond max_wait_queue. For a lane that has no more steps to take. */
void overload_trim_queue(struct lane *lane);
/* Returns whether the waiting client's time is up. It has then left its place in the queue. */
bool overload_time_out(struct client *client, uint64_t now);
