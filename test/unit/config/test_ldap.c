#include <sys/socket.h>

#include "config/hba.h"
#include "fixture.h"

static const struct config *load_options(const char *options)
{
    char text[300];
    snprintf(text, sizeof text, INI "auth_ldap_options = %s\n", options);
    return load_ini(text);
}

static void simple_bind(void **state)
{
    const struct ldap_options *options =
        clean(load_options("ldapserver=\"a b\", \"ldapprefix=uid=\" LdapSuffix=\",dc=x\",ldaptls=1"))->ldap;
    assert_string_equal(options->servers, "a b");
    assert_string_equal(options->prefix, "uid=");
    assert_string_equal(options->suffix, ",dc=x");
    assert_int_equal(options->port, 389);
    assert_true(options->start_tls);
    assert_null(options->search_attribute);
    assert_string_equal(clean(load_options("ldapserver=a ldapprefix=\"\""))->ldap->prefix, "");
}

static void search_then_bind(void **state)
{
    const struct config *config = clean(
        load_options("ldapbindpasswd=a#b ldapscheme=ldaps \"ldapbindpasswd=x \"\"y\",ldapbasedn=\"dc=x\""));
    assert_null(config->ldap->servers);
    assert_int_equal(config->ldap->port, 636);
    assert_string_equal(config->ldap->bind_password, "x \"y");
    assert_string_equal(config->ldap->search_attribute, "uid");
    assert_int_equal(config->ldap->scope, SEARCH_SUBTREE);
    assert_string_equal(shown(config, "auth_ldap_options"),
                        "ldapbindpasswd=******** ldapscheme=ldaps ldapbindpasswd=******** "
                        "ldapbasedn=\"dc=x\"|NULL|yes");

    assert_non_null(load_options("ldapbasedn=x ldapsearchfilter=(uid=a)"));
    assert_said("warning: a.ini:3: ldapsearchfilter has no $username");
}

static void bad_options_name_their_cause_and_not_the_password(void **state)
{
    static const char *const cases[][2] = {
        {"ldapserver=a", "needs ldapbasedn, ldapprefix or ldapsuffix"},
        {"ldapprefix=a", "needs ldapserver"},
        {"ldapserver=a ldapprefix=a ldapbindpasswd=hunter2", "cannot be mixed"},
        {"ldapbasedn=a ldapsearchattribute=a ldapsearchfilter=b", "cannot be used with ldapsearchfilter"},
        {"ldapbasedn=a ldapscheme=ldaps ldaptls=1", "ldaptls=1 cannot be used"},
        {"ldapbasedn=dc=a,dc=b", "after ldapbasedn; a value with blanks or commas goes in double quotes"},
        {"ldapport=65536", "invalid value for ldapport"},
        {"ldapscheme=http", "expected ldap or ldaps"},
        {"ldaptls=maybe", "expected 1 or 0"},
        {"ldapurl=ldapi:///dc=a", "invalid value for ldapurl"},
        {"ldapurl=ldap://u:hunter2@h/dc=a", "invalid value for ldapurl"},
        {"ldapurl=ldap://h/dc=a????x-bindpw=hunter2", "invalid value for ldapurl"},
        {"ldapbindpassword=hunter2", "did you mean \"ldapbindpasswd\"?"},
        {"ldapbindpasswd=a,hunter2=b", "after ldapbindpasswd"},
        {"ldapbasedn=a ldapbindpasswd=\"hunter2", "not closed"},
        {",", "only separators"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(load_options(cases[i][0]), cases[i][1]);
        assert_said("a.ini:3: ");
        assert_not_said("hunter2");
    }
}

#ifdef HAVE_LDAP
static void urls(void **state)
{
    const struct ldap_options *options =
        clean(load_options("ldapurl=\"ldaps://h/dc=a,dc=b%20c?cn?one\""))->ldap;
    assert_string_equal(options->servers, "h");
    assert_true(options->ldaps);
    assert_int_equal(options->port, 636);
    assert_string_equal(options->base_dn, "dc=a,dc=b c");
    assert_string_equal(options->search_attribute, "cn");
    assert_int_equal(options->scope, SEARCH_ONE_LEVEL);

    options = clean(load_options("ldapurl=ldap://h:1/dc=a??sub?(mail=$username)"))->ldap;
    assert_int_equal(options->port, 1);
    assert_string_equal(options->search_filter, "(mail=$username)");
    assert_null(options->search_attribute);
    assert_null(clean(load_options("ldapurl=ldap://h/ ldapprefix=uid="))->ldap->base_dn);
}

static const char *base_for(const struct config *config, const char *user)
{
    return hba_match(config, &(struct hba_login){"d", user, AF_UNIX})->ldap->base_dn;
}

static void a_rule_has_its_own_options_or_else_the_global_ones(void **state)
{
    write_file("hba", "local all a ldap ldapbasedn=own # ldapbasedn=no\nlocal all b ldap\n");
    const struct config *config =
        clean(load_options("ldapbasedn=global\nauth_type = hba\nauth_hba_file = hba"));
    assert_string_equal(base_for(config, "a"), "own");
    assert_string_equal(base_for(config, "b"), "global");
    assert_string_equal(base_for(clean(set(config, "auth_ldap_options", "ldapbasedn=new")), "b"), "new");
    assert_refused(load_ini(INI "auth_type = ldap\n"), "auth_type = ldap needs auth_ldap_options");
}
#else
static void ldap_needs_a_build_with_it(void **state)
{
    assert_refused(load_options("ldapbasedn=a\nauth_type = ldap"),
                   "needs a pgcarpool that was built with it");
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(simple_bind),
        TEST(search_then_bind),
        TEST(bad_options_name_their_cause_and_not_the_password),
#ifdef HAVE_LDAP
        TEST(urls),
        TEST(a_rule_has_its_own_options_or_else_the_global_ones),
#else
        TEST(ldap_needs_a_build_with_it),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
