/* Loading configurations from text, in a scratch working directory. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "config/config.h"

#define SECONDS(count) ((count)*UINT64_C(1000000))
/* Starts of files that load without a message. */
#define INI "[pgbouncer]\nauth_file = users.txt\n"
#define YAML "settings:\n  auth_file: users.txt\n"
#define TEST(function) cmocka_unit_test_setup_teardown(function, fixture_setup, fixture_teardown)

/* Enters a new directory that holds an empty users.txt. */
int fixture_setup(void **state);
/* Removes it, and releases every snapshot that the test loaded. */
int fixture_teardown(void **state);

void write_bytes(const char *path, const void *data, size_t size);
void write_file(const char *path, const char *text);

/* Each load replaces the messages of the one before. */
const struct config *load_path(const char *path, const struct config *running, enum config_auth_file need);
/* Writes a.ini or a.yaml, and loads it. */
const struct config *load_ini(const char *text);
const struct config *load_yaml(const char *text);
const struct config *load_url(const char *url);
const struct config *set(const struct config *running, const char *name, const char *value);

/* A row of SHOW CONFIG, as "value|default|changeable". */
const char *shown(const struct config *config, const char *name);

/* The last load's messages, a line each, as "error: ", "warning: " or "notice: " and the text. */
const char *messages(void);
size_t message_count(void);
void assert_said(const char *part);
void assert_not_said(const char *part);
/* The load failed with exactly one message, which holds `part`. */
void assert_refused(const struct config *config, const char *part);
/* The load succeeded without a message. Returns the snapshot. */
const struct config *clean(const struct config *config);
