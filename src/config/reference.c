/* The reference page, written from the tables. */
#include <stdlib.h>
#include <string.h>

#include "value.h"

static void write_keys(FILE *out, const struct key_table *table)
{
    static const char *const applies[] = {
        [APPLIES_RELOAD] = "reload",
        [APPLIES_RECONNECT] = "reload, reconnects",
        [APPLIES_RESTART] = "restart",
    };
    fputs("| Name | Value | Default | Applies on | Meaning |\n|---|---|---|---|---|\n", out);
    for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
        char *description = value_describe(key);
        fprintf(out, "| `%s` | %s | ", key->name, description);
        free(description);
        if (key->default_text != NULL && *key->default_text != '\0')
            fprintf(out, "`%s` ", key->default_text);
        fprintf(out, "| %s | %s |\n", applies[key->applies], key->help);
    }
}

static void write_needless(FILE *out, const struct key_table *table)
{
    for (size_t i = 0; i < table->foreign_count; i++) {
        const struct foreign_key *key = &table->foreign[i];
        if (key->needless != NULL)
            fprintf(out, "| `%s` | %s |\n", key->name, key->needless);
    }
}

static void write_not_implemented(FILE *out, const struct key_table *table)
{
    for (size_t i = 0; i < table->foreign_count; i++) {
        const struct foreign_key *key = &table->foreign[i];
        if (key->needless != NULL || key_find(table, key->name) != NULL)
            continue;
        fprintf(out, "| `%s` | %s | ", key->name, table->noun);
        if (*key->harmless != '\0')
            fprintf(out, "`%.*s` ", (int)strcspn(key->harmless, " "), key->harmless);
        fputs("|\n", out);
    }
}

void config_write_reference(FILE *out)
{
    fputs("# Settings\n\n"
          "<!-- Generated from include/config/*.def by `meson compile -C build settings-page`. -->\n\n"
          "The names are the same in ini files, YAML files and a URL's query. "
          "[Configuration](configuration.md) describes\nthose formats and how values are written.\n\n"
          "## Global settings\n\n"
          "These go under `[pgbouncer]` in an ini file and under `settings` in YAML.\n\n",
          out);
    write_keys(out, &setting_keys);

    fputs("\n## Database keys\n\n"
          "An entry under `databases` is named after the database that clients ask for. The entry `*` serves "
          "every other\nname. `pgbouncer` and `pgcarpool` are the console's.\n\n",
          out);
    write_keys(out, &database_keys);

    fputs("\n## User keys\n\n"
          "An entry under `users` sets limits and grants no login. It wins over the database's entry, which "
          "wins over the\nglobal settings. Where a database forces a user, that user's entry applies, except "
          "for the two keys that speak\nof the login name.\n\n",
          out);
    write_keys(out, &user_keys);

    fputs("\n## PgBouncer settings without effect\n\n"
          "These are accepted, with a notice in the log.\n\n"
          "| Name | Why |\n|---|---|\n",
          out);
    write_needless(out, &setting_keys);

    fputs("\n## PgBouncer settings not implemented yet\n\n"
          "Each is an error unless it is empty or has the value shown. So are the `auth_type` values `cert`, "
          "`hba`, `ldap`\nand `pam`, lists of hosts, and entries under `peers`.\n\n"
          "| Name | Kind | Accepted value |\n|---|---|---|\n",
          out);
    write_not_implemented(out, &setting_keys);
    write_not_implemented(out, &database_keys);
}
