/* Shared between the pool's bookkeeping and its decisions. The caller holds the pool's lock. */
#pragma once

#include "pool/pool.h"

void seat_enter_locked(struct seat *seat, enum seat_state state);
void dequeue_locked(struct lane *lane, struct waiter *waiter);
