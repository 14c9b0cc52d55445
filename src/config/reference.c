/* The reference page, written from the tables. */
#include <stdlib.h>
#include <string.h>

#include "value.h"

static void write_keys(FILE *out, const struct key_table *table)
{
    static const char *const applies[] = {
        [APPLIES_RELOAD] = "",
        [APPLIES_RECONNECT] = " **Reconnects.**",
        [APPLIES_RESTART] = " **Restart.**",
    };
    fputs("| Name | Value | Default | Meaning |\n|---|---|---|---|\n", out);
    for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
        char *description = value_describe(key);
        fprintf(out, "| `%s` | %s | ", key->name, description);
        free(description);
        if (key->default_text != NULL && *key->default_text != '\0')
            fprintf(out, "`%s` ", key->default_text);
        fprintf(out, "| %s%s |\n", key->help, applies[key->applies]);
    }
}

void config_write_reference(FILE *out)
{
    fputs("# Settings\n\n"
          "<!-- Generated from include/config/*.def by `meson compile -C build settings-page`. -->\n\n"
          "The names are the same in ini files, YAML files and a URL's query. "
          "[Configuration](configuration.md) describes\nthose formats and how values are written.\n\n"
          "A reload applies a change, unless its row says **Restart**.\n"
          "Where it says **Reconnects**, the reload also replaces the server connections.\n\n"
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

    fputs("\n## Peer keys\n\n"
          "An entry under `peers` is named after the `peer_id` of another process, from 1 to 65535. One for "
          "this "
          "process\nitself is allowed, so that all can share a file.\n\n",
          out);
    write_keys(out, &peer_keys);

    fputs("\n## Rule keys\n\n"
          "Of the entries under `rules`, the first whose conditions all hold applies; see "
          "[Rules](rules.md).\n\n",
          out);
    write_keys(out, &rule_keys);
}
