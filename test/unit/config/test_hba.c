#include <arpa/inet.h>
#include <sys/stat.h>

#include "../seeded.h"
#include "config/hba.h"
#include "fixture.h"
#include "util/buffer.h"

#define HBA_INI                                                           \
    INI "auth_type = hba\nauth_hba_file = hba\nauth_ident_file = ident\n" \
        "client_tls_sslmode = allow\nclient_tls_ca_file = ca\n"
#define PHYSICAL NULL

static const struct config *load_both(const char *rules, const char *maps)
{
    write_file("hba", rules);
    write_file("ident", maps);
    return load_ini(HBA_INI);
}

static const struct config *load_rules(const char *rules)
{
    return load_both(rules, "m a b\n");
}

/* A NULL address is the Unix socket. */
static const struct hba_method *match(const struct config *config, const char *database, const char *user,
                                      const char *address, bool encrypted)
{
    uint8_t ip[16];
    struct hba_login login = {database ? database : "replication", user, AF_UNIX, NULL, encrypted, !database};
    if (address != NULL) {
        login.family = strchr(address, ':') != NULL ? AF_INET6 : AF_INET;
        login.ip = ip;
        assert_int_equal(inet_pton(login.family, address, ip), 1);
    }
    return hba_match(config, &login);
}

static size_t line_of(const struct hba_method *method)
{
    return method != NULL ? method->line : 0;
}

static size_t line_for_names(const struct config *config, const char *database, const char *user)
{
    return line_of(match(config, database, user, NULL, false));
}

static size_t line_for_address(const struct config *config, const char *address, bool encrypted)
{
    return line_of(match(config, "d", "u", address, encrypted));
}

static void addresses_and_transports(void **state)
{
    const struct config *config = clean(load_rules("hostssl all all 10.0.0.0/9 md5\n"
                                                   "hostnossl all all 10.0.0.0 255.0.255.0 md5\n"
                                                   "host all all 2001:db8::/127 md5\n"
                                                   "host all all fe80:: ffff:: md5\n"
                                                   "host all all 0.0.0.0/0 md5\n"
                                                   "hostssl all all all md5\n"));
    assert_int_equal(line_for_address(config, "10.127.0.1", true), 1);
    assert_int_equal(line_for_address(config, "10.128.0.1", true), 5);
    assert_int_equal(line_for_address(config, "10.127.0.1", false), 2);
    assert_int_equal(line_for_address(config, "10.127.1.1", false), 5);
    assert_int_equal(line_for_address(config, "::ffff:10.0.0.1", true), 1);
    assert_int_equal(line_for_address(config, "2001:db8::1", false), 3);
    assert_int_equal(line_for_address(config, "2001:db8::2", false), 0);
    assert_int_equal(line_for_address(config, "2001:db8::2", true), 6);
    assert_int_equal(line_for_address(config, "fe80::9", false), 4);
    assert_int_equal(line_for_address(config, NULL, false), 0);
}

static void keywords_are_names_in_quotes(void **state)
{
    const struct config *config =
        clean(load_rules("local \"all\",\"a \"\"b\"\",#\" \"all\",\"@x\",\"+y\" md5\n"
                         "local sameuser all md5\n"
                         "local all sameuser,replication md5\n"
                         "local replication u md5\n"));
    assert_int_equal(line_for_names(config, "all", "all"), 1);
    assert_int_equal(line_for_names(config, "a \"b\",#", "@x"), 1);
    assert_int_equal(line_for_names(config, "all", "+y"), 1);
    assert_int_equal(line_for_names(config, "u", "u"), 2);
    assert_int_equal(line_for_names(config, "U", "u"), 0);
    assert_int_equal(line_for_names(config, "d", "sameuser"), 3);
    assert_int_equal(line_for_names(config, PHYSICAL, "u"), 4);
    assert_int_equal(line_for_names(config, PHYSICAL, "replication"), 0);
    assert_int_equal(line_for_names(config, "replication", "u"), 0);
}

static void either_name_of_the_console_stands_for_both(void **state)
{
    const struct config *config =
        clean(load_rules("local pgbouncer a reject\nlocal pgcarpool b reject\nlocal all pgbouncer md5\n"));
    assert_int_equal(line_for_names(config, "pgcarpool", "a"), 1);
    assert_int_equal(line_for_names(config, "pgbouncer", "b"), 2);
    assert_int_equal(line_for_names(config, "d", "pgcarpool"), 0);
}

static void untidy_rules_read_like_clean_ones(void **state)
{
    const struct config *config = clean(load_rules("\xEF\xBB\xBF# a\r\n\r\n\tLOCAL\ta , b\tu, v Password#c "
                                                   "\\\r\nHostSSL all all ALL CERT Map=\"m\" # d"));
    assert_int_equal(match(config, "b", "v", NULL, false)->type, AUTH_PLAIN);
    const struct hba_method *method = match(config, "d", "u", "::1", true);
    assert_int_equal(method->type, AUTH_CERT);
    assert_string_equal(method->map, "m");
    assert_int_equal(method->line, 4);
}

static void bad_rules_name_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {"hots all all all reject", "could not parse hba config line 2: expected local, host"},
        {"hostgssenc all all all md5", "hostgssenc is not supported"},
        {"include more.conf", "include is not supported"},
        {"host", "ends before the database"},
        {"host all a,", "ends before the user"},
        {"host all all", "ends before the address"},
        {"host all all ::1/128 # md5", "ends before the method"},
        {"host all all \\", "cannot be continued"},
        {"host \"all all all md5", "quote is not closed"},
        {"host all all all md5 \"", "quote is not closed"},
        {"host all all all rejcet", "the method \"rejcet\" is not supported"},
        {"host all all all any", "the method \"any\""},
        {"host all all all md5,trust", "the method cannot be a list"},
        {"local all all 127.0.0.1/32 md5", "a local rule has no address"},
        {"host all all 127.0.0.1 md5", "needs a mask"},
        {"host all all ::1 255.0.0.0 md5", "needs a mask of its own family"},
        {"host all all 10.0.0.0/33 md5", "from 0 to 32"},
        {"host all all ::/ md5", "from 0 to 128"},
        {"host all all 10.0.0.0/-0 md5", "from 0 to 32"},
        {"host all all 10.0.0.0/8,11.0.0.0/8 md5", "the address cannot be a list"},
        {"host all all .example.com md5", "host names are not supported"},
        {"host all all samenet md5", "samenet is not supported"},
        {"host samerole all all md5", "samerole is not supported"},
        {"host all +staff all reject", "+group is not supported"},
        {"host all /^a all reject", "regular expressions are not supported"},
        {"host all ALL all reject", "write ALL in lower case"},
        {"host all @none all reject", "cannot read the list \"none\": No such file"},
        {"hostssl all all all md5 clientcert=verify-ca", "clientcert is not supported"},
        {"host all all all md5 ldapbindpasswd=hunter2", "the only option"},
        {"host all all all ldapbindpasswd=hunter2", "is not supported"},
        {"local all all peer map=other", "the map \"other\" is not in auth_ident_file"},
        {"local all all peer map=m map=m", "only one map"},
#ifdef HAVE_LDAP
        {"local all all ldap", "ldap needs options"},
        {"local all all ldap ldapbindpasswd=a hunter2", "after ldapbindpasswd"},
#else
        {"local all all ldap", "built without ldap"},
#endif
#ifndef HAVE_PAM
        {"local all all pam", "built without pam"},
#endif
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[200];
        snprintf(text, sizeof text, "local all all passthrough\n%s\n", cases[i][0]);
        assert_refused(load_rules(text), cases[i][1]);
        assert_said("error: hba:2: ");
        assert_not_said("hunter2");
    }
}

static void doubtful_rules_load_with_a_warning(void **state)
{
    const struct config *config = load_rules("host all all 10.1.2.3/8 md5 map=m\nhost all all all peer\n"
                                             "local all \"/a\" cert\n");
    assert_said(
        "warning: hba:1: the address has bits outside its mask; the rule covers the network 10.0.0.0");
    assert_said("warning: hba:1: a map has an effect only");
    assert_said("warning: hba:2: the rule admits nobody");
    assert_said("warning: hba:3: the name that starts with /");
    assert_said("warning: hba:3: the rule admits nobody");
    assert_int_equal(line_for_address(config, "10.9.9.9", false), 1);
    assert_int_equal(line_for_names(config, "d", "/a"), 3);

    assert_non_null(load_rules("# nothing\n"));
    assert_said("auth_hba_file has no rules");
}

static void files_matter_only_when_they_are_used(void **state)
{
    const struct config *config = clean(load_ini(INI "auth_hba_file = hba\nauth_ident_file = ident\n"));
    assert_int_equal(line_for_names(config, "d", "u"), 0);
    assert_refused(load_ini(INI "auth_type = hba\nauth_hba_file = hba\n"),
                   "a.ini:4: cannot read auth_hba_file");

    write_file("hba", "local all all peer\n");
    assert_non_null(load_ini(HBA_INI));
    assert_said("warning: a.ini:5: cannot read auth_ident_file");
    write_file("hba", "local all all peer map=m\n");
    assert_null(load_ini(HBA_INI));
    assert_said("error: hba:1: ");
}

static void lists_in_files(void **state)
{
    assert_int_equal(mkdir("lists", 0700), 0);
    write_file("lists/outer", "a, b # c\r\n\"d e\" @inner\n");
    write_file("lists/inner", "f\nsameuser\n");
    const struct config *config = clean(
        load_rules("local @lists/outer x md5\nlocal all y,@lists/outer md5\nlocal @lists/inner all md5\n"));
    assert_int_equal(line_for_names(config, "d e", "x"), 1);
    assert_int_equal(line_for_names(config, "f", "x"), 1);
    assert_int_equal(line_for_names(config, "x", "x"), 1);
    assert_int_equal(line_for_names(config, "c", "x"), 0);
    assert_int_equal(line_for_names(config, "c", "sameuser"), 2);
    assert_int_equal(line_for_names(config, "f", "z"), 3);
    assert_int_equal(line_for_names(config, "a", "z"), 0);

    write_file("lists/inner", "f\n+g\n");
    assert_refused(load_rules("local all @lists/outer md5\n"), "lists/inner:2: +group");
    write_file("lists/inner", "@outer @outer @./outer @inner\n");
    assert_refused(load_rules("local all @lists/outer md5\n"), "past the limit of 10 deep");
}

static void thousands_of_rules_share_a_long_list(void **state)
{
    struct buffer text = {0};
    for (int i = 0; i < 50000; i++)
        buffer_printf(&text, "u%d\n", i);
    write_file("staff", buffer_string(&text));
    buffer_free(&text);
    for (int i = 1; i <= 5000; i++)
        buffer_printf(&text, "local d%d @staff md5\n", i);
    const struct config *config = clean(load_rules(buffer_string(&text)));
    buffer_free(&text);
    assert_int_equal(line_for_names(config, "d5000", "u49999"), 5000);
    assert_int_equal(line_for_names(config, "d5000", "u50000"), 0);
}

static void ident_maps(void **state)
{
    const struct config *config =
        clean(load_both("local all all peer map=m\n",
                        "# a\r\nm root all\r\nm \"A B\" \"all\" # c\nm x@Y u\nm x@Y v\nn u w\n"));
    assert_true(ident_allows(config, "m", "root", "anyone"));
    assert_true(ident_allows(config, "m", "A B", "all"));
    assert_false(ident_allows(config, "m", "A B", "u"));
    assert_true(ident_allows(config, "m", "x@Y", "u") && ident_allows(config, "m", "x@Y", "v"));
    assert_false(ident_allows(config, "m", "x@y", "u"));
    assert_false(ident_allows(config, "m", "x@Y", ""));
    assert_false(ident_allows(config, "m", "u", "u") || ident_allows(config, "m", "u", "w"));
    assert_true(ident_allows(config, NULL, "u", "u"));
    assert_false(ident_allows(config, NULL, "root", "u"));

    static const char *const cases[][2] = {
        {"m a", "expected a map"},          {"m a b c", "expected a map"},     {"m a,b", "expected a map"},
        {"m a \"b", "not closed"},          {"m /^(.*)$ \\1", "regular expr"}, {"m a +b", "+group"},
        {"m a @b", "@file is not support"}, {"m a All", "lower case"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(load_both("local all all peer\n", cases[i][0]), cases[i][1]);
        assert_said("ident:1: ");
    }
}

/* The model: a field is a bit for each word that it lists, itself or through files. */
static const char *const words[] = {"a", "b", "c", "all", "sameuser", "replication"};
enum {
    NAMES = 3,
    ALL = 1 << 3,
    SAMEUSER = 1 << 4,
    REPLICATION = 1 << 5,
    FILES = 4,
    RULES = 12
};
enum {
    LOCAL,
    HOST,
    HOSTSSL,
    HOSTNOSSL
};

struct model_rule {
    size_t type;
    unsigned databases;
    unsigned users;
    bool ipv6;
    size_t bits;
    uint8_t ip[16];
};

static unsigned write_field(unsigned *seed, struct buffer *text, const unsigned *files, size_t file_count)
{
    unsigned listed = 0;
    for (size_t left = 1 + pick(seed, 2); left > 0; left--) {
        size_t choice = pick(seed, COUNT_OF(words) + file_count);
        if (choice < COUNT_OF(words))
            buffer_printf(text, choice < NAMES && pick(seed, 2) ? "\"%s\"" : "%s", words[choice]);
        else
            buffer_printf(text, "@%zu", choice - COUNT_OF(words));
        listed |= choice < COUNT_OF(words) ? 1U << choice : files[choice - COUNT_OF(words)];
        buffer_printf(text, "%s", left == 1 ? " " : pick(seed, 2) ? "," : ", ");
    }
    return listed;
}

static bool bit_of(const uint8_t *ip, size_t bit)
{
    return ip[bit / 8] >> (7 - bit % 8) & 1;
}

static struct model_rule write_rule(unsigned *seed, struct buffer *text, const unsigned *files)
{
    static const char *const types[] = {"local", "host", "hostssl", "hostnossl"};
    struct model_rule rule = {.type = pick(seed, COUNT_OF(types))};
    buffer_printf(text, "%s ", types[rule.type]);
    rule.databases = write_field(seed, text, files, FILES);
    rule.users = write_field(seed, text, files, FILES);
    rule.ipv6 = pick(seed, 2);
    rule.bits = pick(seed, rule.ipv6 ? 129 : 33);
    for (size_t bit = 0; bit < rule.bits; bit++)
        rule.ip[bit / 8] |= (uint8_t)(pick(seed, 2) << (7 - bit % 8));
    char address[INET6_ADDRSTRLEN];
    if (rule.type != LOCAL)
        buffer_printf(text, "%s/%zu",
                      inet_ntop(rule.ipv6 ? AF_INET6 : AF_INET, rule.ip, address, sizeof address), rule.bits);
    buffer_printf(text, " md5\n");
    return rule;
}

static bool model_matches(const struct model_rule *rule, const struct hba_login *login)
{
    unsigned database = 1U << (*login->database - 'a');
    unsigned user = 1U << (*login->user - 'a');
    unsigned wanted =
        login->physical_replication ? REPLICATION : database | ALL | (database == user ? SAMEUSER : 0);
    if (!(rule->databases & wanted) || !(rule->users & (user | ALL)))
        return false;
    if (rule->type == LOCAL || login->family == AF_UNIX)
        return rule->type == LOCAL && login->family == AF_UNIX;
    if (rule->type == (login->encrypted ? HOSTNOSSL : HOSTSSL) || rule->ipv6 != (login->family == AF_INET6))
        return false;
    size_t same = 0;
    while (same < rule->bits && bit_of(rule->ip, same) == bit_of(login->ip, same))
        same++;
    return same == rule->bits;
}

/* The login's address is one bit away from a rule's. Returns whether any rule matched. */
static bool try_login(unsigned *seed, const struct config *config, const struct model_rule *rules)
{
    struct model_rule near = rules[pick(seed, RULES)];
    size_t bit = pick(seed, near.ipv6 ? 128 : 32);
    near.ip[bit / 8] ^= (uint8_t)(0x80 >> bit % 8);
    struct hba_login login = {.ip = near.ip, .family = near.ipv6 ? AF_INET6 : AF_INET};
    if (near.type == LOCAL)
        login.family = AF_UNIX;
    login.database = words[pick(seed, NAMES)];
    login.user = words[pick(seed, NAMES)];
    login.encrypted = pick(seed, 2);
    login.physical_replication = pick(seed, 5) == 0;

    size_t first = 0;
    while (first < RULES && !model_matches(&rules[first], &login))
        first++;
    assert_int_equal(line_of(hba_match(config, &login)), first < RULES ? first + 1 : 0);
    return first < RULES;
}

static void the_first_rule_that_a_plain_reading_matches_wins(void **state)
{
    unsigned seed = 1;
    size_t matched = 0;
    for (int round = 0; round < 200; round++) {
        struct buffer text = {0};
        unsigned files[FILES];
        for (size_t i = 0; i < FILES; i++) {
            files[i] = write_field(&seed, &text, files, i);
            write_file((char[]){(char)('0' + i), '\0'}, buffer_string(&text));
            buffer_free(&text);
        }
        struct model_rule rules[RULES];
        for (size_t i = 0; i < RULES; i++)
            rules[i] = write_rule(&seed, &text, files);
        const struct config *config = clean(load_rules(buffer_string(&text)));
        buffer_free(&text);
        for (int i = 0; i < 200; i++)
            matched += try_login(&seed, config, rules);
    }
    assert_in_range(matched, 4000, 36000);
}

static void a_damaged_rule_is_refused_or_kept_but_never_skipped(void **state)
{
    static const char original[] = "hostssl a,\"b c\" all 10.0.0.0/8 cert map=m";
    static const char typed[] = " \t\"=,@+/:.\\0a\xFF";
    unsigned seed = 1;
    for (int round = 0; round < 1000; round++) {
        char text[sizeof original];
        memcpy(text, original, sizeof text);
        for (size_t edits = 1 + pick(&seed, 3); edits > 0; edits--)
            text[pick(&seed, strlen(original))] = typed[pick(&seed, strlen(typed))];
        if (load_rules(text) == NULL)
            assert_said("error: ");
        assert_not_said("has no rules");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(addresses_and_transports),
        TEST(keywords_are_names_in_quotes),
        TEST(either_name_of_the_console_stands_for_both),
        TEST(untidy_rules_read_like_clean_ones),
        TEST(bad_rules_name_line_and_cause),
        TEST(doubtful_rules_load_with_a_warning),
        TEST(files_matter_only_when_they_are_used),
        TEST(lists_in_files),
        TEST(thousands_of_rules_share_a_long_list),
        TEST(ident_maps),
        TEST(the_first_rule_that_a_plain_reading_matches_wins),
        TEST(a_damaged_rule_is_refused_or_kept_but_never_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
