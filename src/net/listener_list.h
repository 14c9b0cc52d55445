/* The list of listening sockets, for the code that fills it. */
#pragma once

#include "config/config.h"

void listener_tune(int fd, int family, const struct config_settings *settings);
/* An adopted socket is one that another process keeps open. */
void listener_add(int fd, bool adopted, const struct config_settings *settings);
bool listeners_exist(void);
