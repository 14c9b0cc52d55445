#include <stdlib.h>

#include "../testing.h"
#include "auth/ldap_names.h"

static void assert_made(char *text, const char *expected)
{
    assert_string_equal(text, expected);
    free(text);
}

static void a_host_gets_the_port_unless_it_has_one(void **state)
{
    (void)state;
    struct ldap_options plain = {.port = 389}, secure = {.port = 636, .ldaps = true};
    assert_made(directory_uri(&plain, "one.test"), "ldap://one.test:389");
    assert_made(directory_uri(&secure, "one.test:3269"), "ldaps://one.test:3269");
    assert_made(directory_uri(&plain, "::1"), "ldap://[::1]:389");
    assert_made(directory_uri(&plain, "[::1]"), "ldap://[::1]:389");
    assert_made(directory_uri(&plain, "[::1]:7"), "ldap://[::1]:7");
}

static void a_name_is_one_value_of_a_dn(void **state)
{
    (void)state;
    struct ldap_options options = {.prefix = "uid=", .suffix = ",dc=test"};
    assert_made(directory_dn(&options, "zoë.b-c@d"), "uid=zoë.b-c@d,dc=test");
    assert_made(directory_dn(&options, "a,ou=b+c"), "uid=a\\2Cou\\3Db\\2Bc,dc=test");
    assert_made(directory_dn(&options, "#\"\\<>;\t "), "uid=\\23\\22\\5C\\3C\\3E\\3B\\09\\20,dc=test");
}

static void an_account_name_is_not_escaped(void **state)
{
    (void)state;
    assert_made(directory_dn(&(struct ldap_options){.prefix = "SHOP\\"}, "a b"), "SHOP\\a b");
    assert_made(directory_dn(&(struct ldap_options){.suffix = "@shop.test"}, "a+b"), "a+b@shop.test");
}

static void a_name_is_one_value_of_a_filter(void **state)
{
    (void)state;
    struct ldap_options options = {.search_filter = "(|(uid=$username)(mail=$username@%s))"};
    assert_made(directory_filter(&options, "$username"), options.search_filter);
    assert_made(directory_filter(&options, "ann"), "(|(uid=ann)(mail=ann@%s))");
    assert_made(directory_filter(&(struct ldap_options){.search_attribute = "cn"}, "a=b"), "(cn=a=b)");
    assert_true(directory_can_search_for("zoë & co, =|!"));
    for (const char *special = "*()\\/"; *special != '\0'; special++)
        assert_false(directory_can_search_for((char[]){'a', *special, '\0'}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_gets_the_port_unless_it_has_one),
        cmocka_unit_test(a_name_is_one_value_of_a_dn),
        cmocka_unit_test(an_account_name_is_not_escaped),
        cmocka_unit_test(a_name_is_one_value_of_a_filter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
