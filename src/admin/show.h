/* The console's SHOW commands. Each appends a result set, while the workers are halted. */
#pragma once

#include "pool/registry.h"
#include "table.h"

#define CONSOLE_NAME "pgbouncer"

void show_config(struct buffer *out);
void show_databases(struct buffer *out);
void show_pools(struct buffer *out);
void show_sharing(struct buffer *out);
void show_explanation(struct buffer *out, struct database *database, const char *sql);
void show_state(struct buffer *out);
void show_stats(struct buffer *out);
void show_users(struct buffer *out);
void show_version(struct buffer *out);

void show_clients(struct buffer *out);
void show_pins(struct buffer *out);
void show_servers(struct buffer *out);
