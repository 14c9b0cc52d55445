/* --check --connect: tries what the running pooler would, and tells on standard output what would fail. */
#pragma once

#include "config/config.h"

/* Also the exit status. */
enum check_result {
    CHECK_PASSED,
    CHECK_FAILED,
    CHECK_WARNED,
};

/* The TLS setup must be installed, and no thread started. `user` overrides the configuration's. */
enum check_result check_connections(const struct config *config, const char *user);
