/* What was read from auth_hba_file and auth_ident_file. Snapshots that SET makes share it. */
#pragma once

#include "builder.h"
#include "config/hba.h"
#include "hba_column.h"

enum transport {
    OVER_UNIX_SOCKET = 1,
    OVER_PLAIN_TCP = 2,
    OVER_TLS = 4,
};

/* In network order. IPv4 uses the first four bytes, and the rest is zero. */
union ip {
    uint8_t bytes[16];
    uint64_t words[2];
};

struct hba_rule {
    uint32_t databases; /* a set of each column */
    uint32_t users;
    unsigned transports;
    int family; /* AF_UNSPEC matches any address */
    union ip network;
    union ip mask;
    struct hba_method method;
    struct ldap_options *own_ldap;
};

struct hba_rules {
    atomic_uint references;
    struct hba_rule *rules;
    size_t count;
    struct column databases;
    struct column users;
    struct ident_fact *ident;
    struct ldap_options *default_ldap;
};

/* Reads both files, as the builder's settings name them. */
struct hba_rules *hba_rules_read(const struct builder *builder);
/* NULL is allowed in both. */
struct hba_rules *hba_rules_retain(struct hba_rules *rules);
void hba_rules_release(struct hba_rules *rules);

void ident_read(struct hba_rules *rules, const struct builder *builder);
/* The rules' own copy of the name, or NULL if there is no such map. */
const char *ident_map_name(const struct hba_rules *rules, const char *map);
void ident_free(struct hba_rules *rules);
