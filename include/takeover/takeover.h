/* Replacing a running process with a new one. The old one keeps its listeners open to the end, and steps down
 * only when the new one's loop runs. Everything here is for the control thread. */
#pragma once

#include "pool/registry.h"

/* What an operator asks of the new process, and the old one has to do as well. */
enum takeover_order {
    ORDER_RELOAD,
    ORDER_RECONNECT,
    ORDER_KILL,
    ORDER_KINDS,
};

struct takeover_hooks {
    /* Whether this process accepts connections and the operator's commands. */
    void (*set_in_charge)(bool in_charge);
    /* Tells the pidfile and the service manager which process is the pooler. */
    void (*point_at)(int pid);
    /* Why it cannot be taken over just now, or NULL. */
    const char *(*obstacle)(void);
    /* `database` is NULL for all. */
    void (*obey)(enum takeover_order order, const char *database);
    void (*shut_down)(enum shutdown_mode mode);
    void (*exit)(int status);
    /* With something other than clients, and not for long. */
    bool (*is_busy)(void);
};

/* The new process, in order. Both block, and log why they fail. */

/* Before binding: gets the listeners of the process that runs with these settings, if one does. */
bool takeover_approach(const struct config_settings *settings);
/* With the configuration in force and the workers halted, before it accepts or opens any connection. The old
 * process gives up nothing until the control thread's loop runs. */
bool takeover_begin(void);

/* Every process, once it is serving: from now on it can be taken over. */
void takeover_offer(const struct takeover_hooks *hooks);

/* Of the process that this one is taking over from; 0 once that has gone. */
int takeover_predecessor(void);
/* Another process has this one's listeners. */
bool takeover_has_successor(void);
/* There is no old process to wait for, and nothing is on its way to a new one. */
bool takeover_is_settled(void);

/* These do nothing without an old process. */
void takeover_pass_on(enum takeover_order order, const struct database *only);
/* Before an exit that was asked for, so that the old process ends too instead of carrying on. */
void takeover_stop_predecessor(void);
