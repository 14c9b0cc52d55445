/* The types that a row of the settings tables can name, and the C type of each. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MICROSECONDS_PER_SECOND UINT64_C(1000000)

enum pool_mode {
    POOL_SESSION,
    POOL_TRANSACTION,
    POOL_STATEMENT,
};

enum auth_type {
    AUTH_ANY,
    AUTH_TRUST,
    AUTH_PLAIN,
    AUTH_MD5,
    AUTH_SCRAM,
    AUTH_OWN_UID, /* a Unix socket peer with the process's uid, under any name; no file can ask for it */
};

struct name_list {
    char **names;
    size_t count;
    char *text; /* as it was written; NULL when empty */
};

#define CONFIG_TYPE_BOOL bool
#define CONFIG_TYPE_COUNT int
#define CONFIG_TYPE_FILE_MODE int
#define CONFIG_TYPE_DURATION uint64_t /* microseconds */
#define CONFIG_TYPE_TEXT char *       /* NULL when empty, like the next three */
#define CONFIG_TYPE_SQL char *
#define CONFIG_TYPE_HOST char *
#define CONFIG_TYPE_SECRET char *
#define CONFIG_TYPE_LIST struct name_list
#define CONFIG_TYPE_POOL_MODE enum pool_mode
#define CONFIG_TYPE_AUTH_TYPE enum auth_type

const char *pool_mode_name(enum pool_mode mode);
bool name_list_contains(const struct name_list *list, const char *name);
/* Ignores ASCII letter case, as PostgreSQL does in the names of parameters. */
bool name_list_contains_nocase(const struct name_list *list, const char *name);
