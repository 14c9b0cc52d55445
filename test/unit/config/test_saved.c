/* Files as people save them: each reads like a clean one, or a message names the file, the line and the
 * cause. */
#include <stdlib.h>
#include <sys/socket.h>

#include "config/hba.h"
#include "fixture.h"
#include "util/buffer.h"

#define HASH "0123456789abcdef0123456789abcdef"

/* Each starts with a comment, so what a test changes is in line 2. */
static const struct file {
    const char *path;
    const char *text;
} files[] = {
    {"a.ini", "; a\n%include more.ini\n[databases]\nshop = user=zoë\n"},
    {"more.ini", "; a\n[pgbouncer]\nauth_file = users.txt\nauth_type = hba\nauth_hba_file = hba\n"
                 "auth_ident_file = ident\n"},
    {"a.yaml", "# a\ndatabases: {shop: {user: zoë}}\nsettings:\n  auth_file: users.txt\n  auth_type: hba\n"
               "  auth_hba_file: hba\n  auth_ident_file: ident\n"},
    {"users.txt", "; a\n\"zoë\" \"l’été\"\n"},
    {"hba", "# a\nlocal shop @names peer map=staff\n"},
    {"names", "# a\nzoë\n"},
    {"ident", "# a\nstaff root zoë\n"},
};

static const struct config *load_with(const char *path, struct bytes contents)
{
    for (size_t i = 0; i < COUNT_OF(files); i++)
        write_file(files[i].path, files[i].text);
    write_bytes(path, contents.data, contents.size);
    return load_path(strcmp(path, "a.yaml") == 0 ? path : "a.ini", NULL, AUTH_FILE_REQUIRED);
}

static const struct config *load_changed(const struct file *file, const char *start, const char *line_end,
                                         const char *last_line_end)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s", start);
    for (const char *c = file->text; *c != '\0'; c++)
        buffer_append_bytes(&text,
                            *c != '\n' ? (struct bytes){c, 1} : bytes_of(c[1] ? line_end : last_line_end));
    const struct config *config = load_with(file->path, buffer_bytes(&text));
    buffer_free(&text);
    return config;
}

static void assert_understood(const struct config *config)
{
    assert_string_equal(config_database(clean(config), "shop")->user, "zoë");
    assert_string_equal(config_secret(config, "zoë"), "l’été");
    const struct hba_method *method = hba_match(config, &(struct hba_login){"shop", "zoë", AF_UNIX});
    assert_non_null(method);
    assert_int_equal(method->line, 2);
    assert_true(ident_allows(config, method->map, "root", "zoë"));
}

static void assert_said_at(const char *level, const char *path, int line, const char *cause)
{
    char *message = xasprintf("%s: %s:%d: %s", level, path, line, cause);
    assert_said(message);
    free(message);
}

static void marks_line_ends_and_trailing_blanks_change_nothing(void **state)
{
    static const char *const line_ends[] = {"\n", "\r\n", "\r", " \t\r\n"};
    for (const struct file *file = files; file < files + COUNT_OF(files); file++) {
        for (size_t i = 0; i < COUNT_OF(line_ends); i++) {
            assert_understood(load_changed(file, "", line_ends[i], line_ends[i]));
            assert_understood(load_changed(file, "\uFEFF", line_ends[i], ""));
        }
    }
}

/* YAML's own rules allow it. */
static void utf16_is_refused_but_in_yaml(void **state)
{
    for (const struct file *file = files; file < files + COUNT_OF(files); file++) {
        bool is_yaml = strcmp(file->path, "a.yaml") == 0;
        struct buffer text = {0};
        buffer_append(&text, "\xFF\xFE", 2);
        for (const unsigned char *c = (const unsigned char *)file->text; *c != '\0'; c++) {
            unsigned point = *c == 0xC3 ? *++c + 0x40U : *c;
            buffer_append(&text, (unsigned char[]){(unsigned char)point, 0}, 2);
        }
        const struct config *config = load_with(file->path, buffer_bytes(&text));
        buffer_free(&text);
        if (is_yaml) {
            assert_understood(config);
        } else {
            assert_null(config);
            assert_said_at("error", file->path, 1, "the file has a zero byte, as UTF-16");
        }
    }
}

static void lookalikes_are_named_in_every_file_but_not_in_comments(void **state)
{
    static const char *const cases[][2] = {
        {"\u00A0", "the line has a no-break space"},     {"\u202F", "the line has a typographic space"},
        {"a\u200B", "the line has an invisible"},        {"a\uFEFF", "the line has an invisible"},
        {"\u201Ca", "the line has a typographic quote"}, {"a=\u2018a", "the line has a typographic quote"},
        {"a\u2013b", "the line has a typographic dash"},
    };
    for (const struct file *file = files; file < files + COUNT_OF(files); file++) {
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            char *text = xasprintf("# a\r%s\r", cases[i][0]), *comment = xasprintf("# %s", cases[i][0]);
            load_with(file->path, bytes_of(text));
            assert_said_at("warning", file->path, 2, cases[i][1]);
            assert_understood(load_changed(file, comment, "\n", "\n"));
            free(text);
            free(comment);
        }
    }
}

static void typography_that_is_meant_gives_no_message(void **state)
{
    clean(load_yaml(YAML "rules:\n  a:\n    reject: don’t – ever # “no”\n"));
    clean(load_ini(INI "[rules]\na = reject='it''s “no”, 1–2' ; “no”\n"));
}

static void another_encoding_is_kept_and_named_once(void **state)
{
    const struct config *config =
        load_with("users.txt", bytes_of("; \xE9\n\"zo\xEB\" \"a\"\n\"b\" \"\xE9\"\n"));
    assert_string_equal(config_secret(config, "zo\xEB"), "a");
    assert_int_equal(message_count(), 1);
    assert_said_at("warning", "users.txt", 2, "the line is not UTF-8");
    assert_refused(load_with("a.yaml", bytes_of("# a\nzo\xEB: 1\n")), "save the file as UTF-8");
}

static void habits_from_other_formats_are_named(void **state)
{
    static const char *const cases[][3] = {
        {"a.ini", "[databases]\nd = user=\"u\"", "the double quotes are part of the value of user"},
        {"a.ini", "[databases]\nd = user=u password=\"Sesame\"",
         "the double quotes are part of the value of password"},
        {"a.ini", "[databases]\nd = user=u;password=Sesame", "the \";\" is part of the value of user"},
        {"a.ini", "[databases]\nd = dbname=d, user=u", "the \",\" is part of the value of dbname"},
        {"a.ini", "[databases]\nd = dbname=d \\\n user=u", "an entry cannot be continued"},
        {"a.ini", "[pgbouncer]\nadmin_users = a; b", "the ; is part of a name in admin_users"},
        {"a.yaml", "settings: a\n  b: c", "indented alike"},
        {"hba", "\nlocal 'shop' all reject", "the single quotes are part of the name"},
        {"hba", "\nlocal all all reject ; why", "a comment starts with #"},
        {"ident", "\nstaff 'root' zoë", "the single quotes are part of the name"},
        {"users.txt", "\n\"a\" \"Sesame\"\"b\" \"Sesame\"", "two users"},
        {"users.txt", "\n\"a\" \"Sesame\" \"b\" \"Sesame\"", "two users"},
        {"users.txt", "\n\"a\" \"SCRAM-SHA-256096:Sesame==:a=\"", "damaged MD5 or SCRAM"},
        {"users.txt", "\n\"a\" \"SCRAM-SHA-256$4096:Sesame==$a=:b= \"", "damaged MD5 or SCRAM"},
        {"users.txt", "\n\"a\" \"MD5" HASH "\"", "damaged MD5 or SCRAM"},
        {"users.txt", "\n\"a\" \"md5" HASH " \"", "damaged MD5 or SCRAM"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        load_with(cases[i][0], bytes_of(cases[i][1]));
        char *place = xasprintf(" %s:2: ", cases[i][0]);
        assert_said(place);
        assert_said(cases[i][2]);
        assert_not_said("Sesame");
        free(place);
    }
    write_file("users.txt", "\"a\" \"md5" HASH "\" \"\"\n\"b\" \"x\"\"y\" \"2030-01-01\" \"staff\"\n");
    clean(load_ini(INI "[databases]\nd = host=a,b user='\"u\",' password=a; connect_query=LISTEN\"a\";\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(marks_line_ends_and_trailing_blanks_change_nothing),
        TEST(utf16_is_refused_but_in_yaml),
        TEST(lookalikes_are_named_in_every_file_but_not_in_comments),
        TEST(typography_that_is_meant_gives_no_message),
        TEST(another_encoding_is_kept_and_named_once),
        TEST(habits_from_other_formats_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
