#include <pthread.h>
#include <stdlib.h>

#include "../seeded.h"
#include "../testing.h"
#include "config/rules.h"
#include "fixture.h"

/* The first rule is on line 7. */
#define RULES INI "[databases]\nd = user=u cluster=Big:1,[::1]:2\nplain =\n[rules]\n"

enum {
    THREADS = 4,
    HITS_PER_THREAD = 1000,
};

static const struct config *load_rules(const char *rules)
{
    char *text = xasprintf(RULES "%s\n", rules);
    const struct config *config = load_ini(text);
    free(text);
    return config;
}

static const char *match(const struct config *config, struct rule_subject subject)
{
    subject.user = subject.user ? subject.user : "somebody";
    subject.database = subject.database ? subject.database : "d";
    subject.application_name = subject.application_name ? subject.application_name : "";
    const struct config_rule *rule = rules_match(config, &subject);
    return rule != NULL ? rule->name : "none";
}

#define assert_match(config, name, ...) \
    assert_string_equal(match(config, (struct rule_subject){__VA_ARGS__}), name)

static void assert_described(const struct config_rule *rule, enum rule_part part, const char *expected)
{
    struct buffer text = {0};
    rule_describe(&text, rule, part);
    assert_string_equal(buffer_string(&text), expected);
    buffer_free(&text);
}

static void ini_and_yaml_give_the_same_rules(void **state)
{
    const struct config *forms[] = {
        clean(
            load_rules("z = user='a, b' application_name='My App' pattern='x ''y''' reject='no, never'\n"
                       "a = hint=h route=big pool=p pool_size=2 query_timeout=1min read_consistency=client")),
        clean(load_yaml(YAML "rules:\n  z:\n    user: [a, b]\n    application_name: My App\n    pattern: |\n"
                             "      x 'y'\n    reject: no, never\n  a: {hint: h, route: big, pool: p,\n"
                             "      pool_size: 2, query_timeout: 60, read_consistency: client}\n"
                             "databases:\n  d: user=u cluster=Big\n")),
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const struct config_rule *rules = forms[i]->rules;
        assert_int_equal(forms[i]->rule_count, 2);
        assert_described(&rules[0], RULE_CONDITIONS,
                         "user='a, b' application_name='My App' pattern='x ''y'''");
        assert_described(&rules[0], RULE_ACTIONS, "reject='no, never'");
        assert_described(&rules[1], RULE_ACTIONS,
                         "route=big read_consistency=client pool=p pool_size=2 query_timeout=60");
        assert_string_equal(rules[1].host, "Big");
        assert_match(forms[i], "z", .user = "b", .application_name = "My App", .text = BYTES("x 'y'"));
    }
}

static void routes(void **state)
{
    const struct config *config =
        clean(load_rules("a = user=a route=PRIMARY\nb = user=b route=replicas\n"
                         "c = user=c route=[::1]:2\nd = user=d route=::1\ne = pool=p"));
    static const enum rule_target targets[] = {TARGET_PRIMARY, TARGET_REPLICAS, TARGET_HOST, TARGET_HOST,
                                               TARGET_DEFAULT};
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        assert_int_equal(config->rules[i].target, targets[i]);
    assert_string_equal(config->rules[2].host, "::1");
    assert_int_equal(config->rules[2].port, 2);
    assert_int_equal(config->rules[3].port, 0);
    assert_true(config_has_rules(config) && !config_has_rejections(config));
    assert_false(config_has_rules(clean(load_rules(""))));
}

static void bad_rules_are_refused_with_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {"r =", "no action"},
        {"r = user=a", "no action"},
        {"r = usr=a reject=x", "did you mean \"user\""},
        {"r = user= reject=x", "user has no value"},
        {"r = user=, reject=x", "user has no value"},
        {"r = reject=not allowed", "single quotes"},
        {"r = pattern=ab(c reject=x", "at offset 4: missing closing parenthesis"},
        {"r = pattern=(*UTF)a reject=x", "UTF is disabled"},
        {"r = hint='a b' reject=x", "hint is one word"},
        {"r = pool=a@b", "pool is one word"},
        {"r = reject=x route=primary", "no other action"},
        {"r = reject=x pool_size=1", "no other action"},
        {"r = pool_size=1", "pool_size has no effect without pool"},
        {"r = route=primary query_timeout=1", "query_timeout has no effect without pool"},
        {"r = pool=p pool_size=0", "from 1"},
        {"r = route=primary read_consistency=client", "read_consistency has no effect"},
        {"r = route=replica", "did you mean \"replicas\""},
        {"r = route=big:2", "not a member"},
        {"r = database=plain route=big", "not a member"},
        {"r = route=big:x", "a port is a number"},
        {"'' = pool=p", "1 to 63 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(load_rules(cases[i][0]), cases[i][1]);
        assert_said("a.ini:7: ");
    }
    assert_refused(load_rules("r = user=a reject=x\nr = pool=p"),
                   "a.ini:8: there already is a rule \"r\", at a.ini:7");
    assert_refused(load_yaml(YAML "rules:\n  r: {user: [], reject: x}\n"), "user has no value");
    assert_refused(load_yaml(YAML "rules:\n  r: {pattern: \"\\bdrop\", reject: x}\n"), "backspace");
}

static void rules_without_effect_give_a_warning(void **state)
{
    static const char *const cases[][2] = {
        {"r = pool=p\ns = reject=x", "a.ini:8: no rule from here on can match"},
        {"r = database=d,typo reject=x", "a.ini:7: database \"typo\" has no entry"},
        {"r = database=plain route=replicas", "a.ini:7: route has no effect"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_non_null(load_rules(cases[i][0]));
        assert_said(cases[i][1]);
    }
}

static void the_number_of_rules_is_limited(void **state)
{
    struct buffer rules = {0};
    for (int i = 0; i < CONFIG_MAX_RULES; i++)
        buffer_printf(&rules, "r%d = user=u%d pool=p\n", i, i);
    assert_match(clean(load_rules(buffer_string(&rules))), "r255", .user = "u255");
    buffer_printf(&rules, "more = pool=p");
    assert_refused(load_rules(buffer_string(&rules)), "at most 256 rules");
    buffer_free(&rules);
}

static void rules_that_name_one_pool_describe_it_together(void **state)
{
    const struct config *config =
        clean(load_rules("a = user=a pool=p query_timeout=2\nb = user=b pool=q pool_size=9\n"
                         "c = user=c pool=p pool_size=3 query_timeout=2s query_wait_timeout=1"));
    const struct config_rule *pool = rules_find_pool(config, "p");
    assert_int_equal(pool->pool_size, 3);
    assert_int_equal(pool->query_timeout, SECONDS(2));
    assert_int_equal(pool->query_wait_timeout, SECONDS(1));
    assert_int_equal(rules_find_pool(config, "q")->query_timeout, 0);
    assert_null(rules_find_pool(config, "r"));
    assert_refused(load_rules("a = user=a pool=p pool_size=1\nb = pool=p pool_size=2"),
                   "a.ini:8: rule \"a\" gives pool \"p\" another pool_size");
}

/* Bit i of a mask stands for condition i: a rule has it, or a subject meets it. */
static void the_first_rule_whose_conditions_all_hold_wins(void **state)
{
    static const char *const conditions[] = {"user=x,u", "database=plain", "application_name='x, a b'",
                                             "pattern=yes$", "hint=h"};
    unsigned seed = 1;
    for (int round = 0; round < 50; round++) {
        size_t masks[6];
        struct buffer rules = {0};
        for (size_t rule = 0; rule < COUNT_OF(masks); rule++) {
            masks[rule] = 1 + pick(&seed, 31);
            buffer_printf(&rules, "\n%zu = %s", rule, one_in(&seed, 2) ? "pool=p" : "reject=x");
            for (size_t i = 0; i < COUNT_OF(conditions); i++)
                buffer_printf(&rules, " %s", masks[rule] >> i & 1 ? conditions[i] : "");
        }
        const struct config *config = clean(load_rules(buffer_string(&rules)));
        buffer_free(&rules);
        for (size_t met = 0; met < 32; met++) {
            size_t first = 0;
            while (first < COUNT_OF(masks) && (masks[first] & ~met))
                first++;
            struct rule_subject subject = {met & 1 ? "u" : "U", met & 2 ? "plain" : "d",
                                           met & 4 ? "a b" : "a", bytes_of(met & 8 ? "oh yes" : "yes?"),
                                           bytes_of(met & 16 ? " g, H" : "hh")};
            assert_ptr_equal(rules_match(config, &subject),
                             first < COUNT_OF(masks) ? &config->rules[first] : NULL);
        }
    }
}

static void patterns_see_exactly_the_bytes(void **state)
{
    const struct config *config = clean(load_rules("p = pattern=\\xe9.z$ pool=p\nany = pattern=^ pool=p"));
    char *text = exact_copy(BYTES("\xff\0\xe9\x80z"));
    assert_match(config, "p", .text = {text, 5});
    assert_match(config, "any", .text = {text, 4});
    assert_match(config, "none", .text = {text, 0});
    free(text);
}

static void a_search_that_gives_up_rejects_but_does_not_route(void **state)
{
    static const char *const hopeless[] = {"(a+)+[bc]", "a.*[bc]", "a+[bc]a", "(a|b)*[bc]",
                                           "(*NO_JIT)(a|b)*[bc]"};
    enum {
        SIZE = 200000
    };
    struct bytes text = {memset(xmalloc(SIZE), 'a', SIZE), SIZE};
    for (size_t i = 0; i < COUNT_OF(hopeless); i++) {
        char *rules =
            xasprintf("route = pattern=%s pool=p\nreject = pattern=%s reject=x", hopeless[i], hopeless[i]);
        const struct config *config = clean(load_rules(rules));
        free(rules);
        const char *outcome = match(config, (struct rule_subject){.text = text});
        /* PCRE2 may find a short cut. */
        assert_true(strcmp(outcome, "reject") == 0 || (i > 0 && strcmp(outcome, "none") == 0));
        assert_match(config, "none", .text = BYTES("aaaa"));
        assert_match(config, "route", .text = BYTES("aaba"));
    }
    free((char *)text.data);
}

static void usual_patterns_get_through_a_large_statement(void **state)
{
    const struct config *config =
        clean(load_rules("a = pattern=(?is)^\\s*delete\\b(?!.*\\bwhere\\b) reject=x\n"
                         "b = pattern=(?i)\\b(drop|truncate|alter|grant)\\b reject=x"));
    struct buffer text = {0};
    buffer_printf(&text, "DELETE FROM t USING (VALUES ");
    while (buffer_size(&text) < 2 << 20)
        buffer_printf(&text, "(1, 'a great drone to alert'), ");
    buffer_printf(&text, "(1, '')) v WHERE true");
    assert_match(config, "none", .text = buffer_bytes(&text));
    buffer_printf(&text, "; DROP TABLE t");
    assert_match(config, "b", .text = buffer_bytes(&text));
    buffer_free(&text);
}

static void each_of_several_statements_can_be_rejected(void **state)
{
    const struct config *config = clean(
        load_rules("reads = pattern=^select pool=p\nrest = user=u reject=x\ndrop = pattern=^drop reject=x"));
    assert_match(config, "reads", .user = "u", .text = BYTES("select ';drop';;\nselect $$;$$; -- ;drop"));
    assert_match(config, "rest", .user = "u", .text = BYTES("select 1; update t"));
    assert_match(config, "reads", .text = BYTES("select 1; update t"));
    assert_match(config, "drop", .text = BYTES("select 1; drop table t;"));
    assert_match(config, "drop", .text = BYTES(";drop table t"));
    assert_match(config, "reads", .text = BYTES("select '\\'; drop --'"), .dialect.backslash_escapes = true);
    assert_match(config, "drop", .text = BYTES("select '\\'; drop --'"));
}

static void the_statements_of_a_text_share_one_limit(void **state)
{
    const struct config *config = clean(load_rules("r = pattern=^(a{1,})+[bc] reject=x"));
    struct buffer text = {0};
    for (int i = 0; i < 1000; i++) {
        buffer_printf(&text, "aaaaaaaaaaaa;");
        if (i == 1)
            assert_match(config, "none", .text = buffer_bytes(&text));
    }
    assert_match(config, "r", .text = buffer_bytes(&text));
    buffer_free(&text);

    for (int i = 0; i < 500000; i++)
        buffer_append(&text, "x;", 2);
    assert_match(config, "none", .text = buffer_bytes(&text));
    buffer_append(&text, "x", 1);
    assert_match(config, "r", .text = buffer_bytes(&text));
    buffer_free(&text);
}

static void the_start_of_a_statement_does_not_clear_it(void **state)
{
    const struct config *config =
        clean(load_rules("route = pattern=a pool=p\nhinted = hint=bulk pool=p\n"
                         "p = user=p pattern=b reject=x\nh = user=h hint=b reject=x"));
    assert_match(config, "none", .text = BYTES("a"), .is_partial = true);
    assert_match(config, "p", .user = "p", .text = BYTES("a"), .is_partial = true);
    assert_match(config, "p", .user = "p", .text = BYTES(""), .is_partial = true);
    assert_match(config, "h", .user = "h", .text = BYTES("a"), .is_partial = true);
    assert_match(config, "hinted", .user = "p", .text = BYTES("a"), .hint = BYTES("bulk"),
                 .is_partial = true);
}

/* A snapshot that has just been loaded remembers nothing, so its answer is the right one. */
static void earlier_texts_do_not_change_an_answer(void **state)
{
    static const char *const patterns[] = {"13",       "[!-1]$", "\\x31", "\\cq", "(?<n>\\d)\\k<n>",
                                           "^\\d\\d$", "a\\d",   "a\\b"};
    unsigned seed = 1;
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        char *rules = xasprintf("u = user=u pattern=a pool=p\nr = pattern=%s pool=p", patterns[i]);
        char texts[40][4] = {0};
        const char *answers[COUNT_OF(texts)];
        const struct config *seasoned = clean(load_rules(rules));
        for (size_t j = 0; j < COUNT_OF(texts); j++) {
            for (size_t size = 2 + pick(&seed, 2); size > 0; size--)
                texts[j][size - 1] = "139a"[pick(&seed, 4)];
            answers[j] =
                match(seasoned, (struct rule_subject){j % 4 ? "v" : "u", .text = bytes_of(texts[j])});
        }
        for (size_t j = 0; j < COUNT_OF(texts); j++)
            assert_match(clean(load_rules(rules)), answers[j], j % 4 ? "v" : "u", .text = bytes_of(texts[j]));
        free(rules);
    }
    assert_match(clean(load_rules("r = pattern=a pool=p")), "none", .text = BYTES("b"));
    assert_match(clean(load_rules("r = pattern=b pool=p")), "r", .text = BYTES("b"));
}

static void *hit_often(void *config)
{
    struct rule_subject subject = {"u", "d", "", BYTES("text")};
    for (int i = 0; i < HITS_PER_THREAD; i++)
        rule_count_hit(rules_match(config, &subject));
    return NULL;
}

static void hits_add_up_and_follow_the_name(void **state)
{
    const struct config *first = clean(load_rules("kept = pattern=x reject=x\ngone = pool=p"));
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, hit_often, (void *)first);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    rule_count_hit(&first->rules[1]);

    const struct config *changed = clean(set(first, "verbose", "1"));
    assert_true(config_has_rejections(changed));
    assert_match(changed, "gone", .text = BYTES("y"));
    write_file("a.ini", RULES "new = user=a pool=p\nkept = pool=p\n");
    const struct config *next = clean(load_path("a.ini", changed, AUTH_FILE_REQUIRED));
    rule_count_hit(&first->rules[0]);
    assert_int_equal(rule_hit_count(&next->rules[0]), 0);
    assert_int_equal(rule_hit_count(&next->rules[1]), THREADS * HITS_PER_THREAD + 1);
    assert_false(config_has_rejections(next));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(ini_and_yaml_give_the_same_rules),
        TEST(routes),
        TEST(bad_rules_are_refused_with_line_and_cause),
        TEST(rules_without_effect_give_a_warning),
        TEST(the_number_of_rules_is_limited),
        TEST(rules_that_name_one_pool_describe_it_together),
        TEST(the_first_rule_whose_conditions_all_hold_wins),
        TEST(patterns_see_exactly_the_bytes),
        TEST(a_search_that_gives_up_rejects_but_does_not_route),
        TEST(usual_patterns_get_through_a_large_statement),
        TEST(each_of_several_statements_can_be_rejected),
        TEST(the_statements_of_a_text_share_one_limit),
        TEST(the_start_of_a_statement_does_not_clear_it),
        TEST(earlier_texts_do_not_change_an_answer),
        TEST(hits_add_up_and_follow_the_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
