/* What starting has in common with a reload. */
#pragma once

#include "admin/control.h"

void remember_options(struct control_options given);
/* Completes a snapshot that nobody has seen yet from the command line. Returns it; it may be NULL. */
struct config *with_options(struct config *config);
void log_diagnostics(const struct config_diagnostics *diagnostics);
/* Returns NULL or, leaving the log where it was, a problem for the caller to free. */
char *open_logfile(const struct config_settings *settings);
/* All but the logfile. */
void apply_log_settings(const struct config_settings *settings);
