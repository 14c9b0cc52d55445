/* What the console and the signals do to the whole process. For the control thread. */
#pragma once

#include "pool/registry.h"

/* From the command line. */
struct control_options {
    bool daemon;
    bool quiet;
    bool takeover;
    int verbose;      /* unless the configuration says otherwise */
    const char *user; /* overrides the configuration's */
};

/* Starts serving, or logs why it cannot. `config` is what loading gave, so it may be NULL; it is taken
 * over, and the diagnostics are logged and emptied. No thread may have been started. */
bool control_start(struct config *config, struct control_options options,
                   struct config_diagnostics *diagnostics);
/* With max_client_conn clients, and every known user filling a pool of every listed database. */
long long control_expected_descriptors(const struct config *config);
/* Applies all of the files or nothing. Returns NULL, or the first error for the caller to free. */
char *control_reload(void);
/* The console's SET. Returns NULL or a problem, and may set a notice, both for the caller to free. */
char *control_set(const char *name, const char *value, char **notice);
void control_shut_down(enum shutdown_mode mode);
_Noreturn void control_exit(int status);

/* In these, NULL means every database. The workers must be halted. */
void control_set_paused(struct database *database, bool paused);
void control_reconnect(struct database *only);
/* Closes the clients and the server connections. */
void control_kill(struct database *only);
/* These need no halt. A pause lets open transactions finish. */
void control_pause(struct database *database);
void control_resume_all(void);
/* Whether the whole process is paused or suspended. */
bool control_is_stopped(void);
