#include "fixture.h"

#include <ftw.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/buffer.h"

static char *directory;
static const struct config **loaded;
static size_t loaded_count;
static struct config_diagnostics diagnostics;
static struct buffer said;

int fixture_setup(void **state)
{
    directory = xstrdup("/tmp/pgcarpool-config-XXXXXX");
    if (mkdtemp(directory) == NULL || chdir(directory) != 0)
        return -1;
    write_file("users.txt", "");
    /* libpq must find nothing of the person who runs the tests. */
    return clearenv() || setenv("HOME", directory, 1) || setenv("PGSYSCONFDIR", directory, 1);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    return remove(path);
}

int fixture_teardown(void **state)
{
    while (loaded_count > 0)
        config_release(loaded[--loaded_count]);
    config_diagnostics_free(&diagnostics);
    buffer_free(&said);
    buffer_release_spares();
    int failed = chdir("/") || nftw(directory, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(directory);
    return failed;
}

void write_bytes(const char *path, const void *data, size_t size)
{
    /* Truncating a file instead makes some file systems wait for the disk. */
    unlink(path);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void write_file(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

static const struct config *keep(const struct config *config)
{
    buffer_free(&said);
    for (size_t i = 0; i < diagnostics.count; i++) {
        enum log_level level = diagnostics.items[i].level;
        const char *label = level == LEVEL_ERROR ? "error" : level == LEVEL_WARNING ? "warning" : "notice";
        buffer_printf(&said, "%s: %s\n", label, diagnostics.items[i].text);
    }
    assert_int_equal(config == NULL, diagnostics.errors > 0);
    loaded = xrealloc(loaded, (loaded_count + 1) * sizeof(void *));
    return loaded[loaded_count++] = config;
}

const struct config *load_path(const char *path, const struct config *running, enum config_auth_file need)
{
    config_diagnostics_free(&diagnostics);
    return keep(config_load(path, running, need, &diagnostics));
}

const struct config *load_ini(const char *text)
{
    write_file("a.ini", text);
    return load_path("a.ini", NULL, AUTH_FILE_REQUIRED);
}

const struct config *load_yaml(const char *text)
{
    write_file("a.yaml", text);
    return load_path("a.yaml", NULL, AUTH_FILE_REQUIRED);
}

const struct config *load_url(const char *url)
{
    config_diagnostics_free(&diagnostics);
    return keep(config_from_url(url, &diagnostics));
}

const struct config *set(const struct config *running, const char *name, const char *value)
{
    config_diagnostics_free(&diagnostics);
    return keep(config_with_setting(running, name, value, &diagnostics));
}

const char *shown(const struct config *config, const char *name)
{
    static char line[200];
    struct config_row row;
    for (size_t i = 0; config_row(config, i, &row); i++) {
        snprintf(line, sizeof line, "%s|%s|%s", row.value ? row.value : "NULL",
                 row.default_value ? row.default_value : "NULL", row.changeable ? "yes" : "no");
        if (strcmp(row.name, name) == 0)
            return line;
    }
    return "no such row";
}

const char *messages(void)
{
    return buffer_string(&said);
}

size_t message_count(void)
{
    return diagnostics.count;
}

void assert_said(const char *part)
{
    if (strstr(messages(), part) == NULL)
        fail_msg("expected <%s> in:\n%s", part, messages());
}

void assert_not_said(const char *part)
{
    if (strstr(messages(), part) != NULL)
        fail_msg("did not expect <%s> in:\n%s", part, messages());
}

void assert_refused(const struct config *config, const char *part)
{
    assert_said(part);
    if (config != NULL || message_count() != 1)
        fail_msg("expected one error, but got:\n%s", messages());
}

const struct config *clean(const struct config *config)
{
    assert_string_equal(messages(), "");
    assert_non_null(config);
    return config;
}
