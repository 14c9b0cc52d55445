/* The ini file, YAML, URLs and rules. An input that starts with # is YAML. */
#include <stdlib.h>

#include "config/rules.h"
#include "loading.h"

/* What SHOW CONFIG prints of a number or a choice, SET reads back as the same value. */
static void check_round_trip(const struct config *config, struct bytes input)
{
    struct config_row row, again;
    for (size_t i = 0; config_row(config, i, &row); i++) {
        if (row.value == NULL || !row.changeable || !contains(input, row.name))
            continue;
        struct config_diagnostics diagnostics = {0};
        const struct config *changed = config_with_setting(config, row.name, row.value, &diagnostics);
        expect(changed != NULL || row.value != row.scratch);
        if (row.value == row.scratch)
            expect(config_row(changed, i, &again) && strcmp(row.value, again.value) == 0);
        config_diagnostics_free(&diagnostics);
        config_release(changed);
    }
}

static void use(const struct config *config, struct bytes input)
{
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;) {
        struct pool_limits limits = config_pool_limits(config, entry, "app");
        expect(limits.pool_size == 0 || limits.min_pool_size <= limits.pool_size);
        expect(config_database(config, entry->name) == entry && config_same_target(entry, entry));
    }
    struct bytes text = BYTES("/* pgcarpool: stale */ SELECT 'a'; TRUNCATE t");
    rules_match(config,
                &(struct rule_subject){"app", "app", "psql", text, sql_hint(text, (struct sql_dialect){0})});
    check_round_trip(config, input);
}

static const struct config *load_url(const char *url)
{
    /* libpq would open that file itself. */
    if (strstr(url, "passfile") != NULL)
        return NULL;
    struct config_diagnostics diagnostics = {0};
    const struct config *config = config_from_url(url, &diagnostics);
    struct buffer outcome = {0};
    describe_outcome(&outcome, config, &diagnostics);
    buffer_free(&outcome);
    return config;
}

void fuzz_config(struct bytes input)
{
    char *line = take_string(&(struct bytes){input.data, input.size}, "\n");
    const char *path = line[0] == '#' ? "main.yaml" : "main.ini";
    const struct config *config = config_is_url(line) ? load_url(line) : load_both_ways(path, path, input);
    if (config != NULL)
        use(config, input);
    config_release(config);
    files_remove_all();
    free(line);
}
