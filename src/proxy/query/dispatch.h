/* Carrying out a pool's decisions. */
#pragma once

#include "connection.h"

void dispatch_step(struct lane *lane, const struct pool_step *step);
void dispatch_lane(struct lane *lane);
