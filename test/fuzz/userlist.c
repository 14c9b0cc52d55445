/* The user list. */
#include "loading.h"

struct rewriting {
    const struct config *config;
    struct buffer text;
};

static void append_quoted(struct buffer *out, const char *text, const char *after)
{
    buffer_append(out, "\"", 1);
    for (; *text != '\0'; text++)
        buffer_append_bytes(out, *text == '"' ? BYTES("\"\"") : (struct bytes){text, 1});
    buffer_printf(out, "\"%s", after);
}

static void rewrite_user(void *context, const char *name)
{
    struct rewriting *rewriting = context;
    append_quoted(&rewriting->text, name, " ");
    append_quoted(&rewriting->text, config_secret(rewriting->config, name), "\n");
}

static struct buffer rewritten(const struct config *config)
{
    struct rewriting rewriting = {config};
    config_each_user_name(config, rewrite_user, &rewriting);
    return rewriting.text;
}

void fuzz_userlist(struct bytes input)
{
    files_put("main.ini", BYTES("[pgbouncer]\nauth_file = users\n"));
    const struct config *config = load_both_ways("main.ini", "users", take_until(&input, "==> "));
    if (config != NULL) {
        struct buffer first = rewritten(config);
        files_put("users", buffer_bytes(&first));
        struct config_diagnostics diagnostics = {0};
        const struct config *again = config_load("main.ini", NULL, AUTH_FILE_REQUIRED, &diagnostics);
        expect(again != NULL);
        struct buffer second = rewritten(again);
        expect_same("a list that is written out reads back the same", &first, &second);
        config_diagnostics_free(&diagnostics);
        config_release(again);
    }
    config_release(config);
    files_remove_all();
}
