/* Whether full pools would fit the servers' limits and the process's. */
#pragma once

#include "check_trial.h"
#include "findings.h"

void check_limits(struct findings *findings, const struct trials *trials);
