/* The finished catalog, and looking names up in it. */
#include "sql/catalog.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "map.h"

struct reachable_setting {
    struct reachable_setting *next;
    unsigned facets;
    char *name;
};

struct risky_name {
    UT_hash_handle hh;
    uint32_t effects[FACET_COUNT];
    struct reachable_setting *settings;
    char name[];
};

struct sql_catalog {
    atomic_uint references; /* the rest is fixed before the catalog is shared */
    struct risky_name *names;
    struct map *map;
    bool has_non_ascii;
};

struct sql_catalog *catalog_new(struct map *map)
{
    struct sql_catalog *catalog = xcalloc(1, sizeof *catalog);
    atomic_init(&catalog->references, 1);
    catalog->map = map;
    return catalog;
}

const struct map *catalog_map(const struct sql_catalog *catalog)
{
    return catalog->map;
}

static struct risky_name *find(const struct sql_catalog *catalog, const char *name)
{
    struct risky_name *entry;
    HASH_FIND_STR(catalog->names, name, entry);
    return entry;
}

void catalog_add_name(struct sql_catalog *catalog, const char *name, const uint32_t effects[FACET_COUNT])
{
    size_t size = strlen(name);
    struct risky_name *entry = xcalloc(1, sizeof *entry + size + 1);
    memcpy(entry->effects, effects, sizeof entry->effects);
    memcpy(entry->name, name, size + 1);
    HASH_ADD_KEYPTR(hh, catalog->names, entry->name, size, entry);
    catalog->has_non_ascii |= !is_ascii(name);
}

void catalog_add_setting(struct sql_catalog *catalog, const char *name, unsigned facets, const char *setting)
{
    struct risky_name *entry = find(catalog, name);
    struct reachable_setting *added = xmalloc(sizeof *added);
    *added = (struct reachable_setting){entry->settings, facets, xstrdup(setting)};
    entry->settings = added;
}

void catalog_reach(struct judge *judge, const char *name, unsigned facets)
{
    const struct sql_catalog *catalog = judge->catalog;
    judge->effects |= SQL_NEEDS_CATALOG;
    if (catalog == NULL)
        return;
    if (catalog->has_non_ascii && (judge->dialect.converted || judge->dialect.legacy_server) &&
        !is_ascii(name))
        judge->effects |= SQL_ANYTHING;
    const struct risky_name *entry = find(catalog, name);
    if (entry == NULL)
        return;
    uint32_t effects = 0;
    for (unsigned i = 0; i < FACET_COUNT; i++)
        effects |= facets & 1U << i ? entry->effects[i] : 0;
    judge->effects |= judge->defining ? effects_of_defining(effects) : effects;
    for (const struct reachable_setting *setting = entry->settings; setting; setting = setting->next)
        if (setting->facets & facets)
            judge_add_setting(judge, setting->name);
}

struct sql_catalog *sql_catalog_ref(struct sql_catalog *catalog)
{
    if (catalog != NULL)
        atomic_fetch_add(&catalog->references, 1);
    return catalog;
}

static void free_name(struct risky_name *entry)
{
    while (entry->settings != NULL) {
        struct reachable_setting *setting = entry->settings;
        entry->settings = setting->next;
        free(setting->name);
        free(setting);
    }
    free(entry);
}

void sql_catalog_unref(struct sql_catalog *catalog)
{
    if (catalog == NULL || atomic_fetch_sub(&catalog->references, 1) > 1)
        return;
    HASH_FREE_ALL(catalog->names, free_name);
    map_free(catalog->map);
    free(catalog);
}
