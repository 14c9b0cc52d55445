/* Replacing a running process with a new one. Everything here is for the control thread. */
#pragma once

#include "pool/registry.h"

struct takeover_hooks {
    /* Whether this is the process that the pidfile, the socket file and the service manager are about. */
    void (*set_in_charge)(bool in_charge);
    /* Why it cannot be taken over just now, or NULL. */
    const char *(*obstacle)(void);
    void (*shut_down)(enum shutdown_mode mode);
    void (*exit)(int status);
};

/* The new process, in order. Both block, and log why they fail. */

/* Before binding: gets the listeners of the process that runs with these settings, if one does. */
bool takeover_approach(const struct config_settings *settings);
/* With the configuration in force and the workers halted, before it accepts or opens any connection. */
bool takeover_begin(void);

/* Every process, once it is serving: from now on it can be taken over. */
void takeover_offer(const struct takeover_hooks *hooks);

/* The process that this one has taken over from is still running. */
bool takeover_has_predecessor(void);
/* Before an exit that was asked for, so that the old process ends too instead of carrying on. */
void takeover_stop_predecessor(void);
