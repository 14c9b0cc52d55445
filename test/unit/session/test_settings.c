#include "../seeded.h"
#include "sets.h"

/* In the order of a set. */
static const char *const names[] = {"a",           "a.b",      "datestyle",     "role",
                                    "search_path", "work_mem", APPLICATION_NAME};
static const char *const values[] = {NULL, NULL, "", "x", "X"};

enum {
    NAMES = COUNT_OF(names),
    DATESTYLE = 2,
    SEARCH_PATH = 4,
};

/* The values come from one table, so equal ones are the same pointer. */
struct model {
    const char *values[NAMES];
    const struct settings *set;
};

static void expect_model(const struct model *model)
{
    struct setting each = {0};
    size_t size = 0;
    for (size_t i = 0; i < NAMES; i++) {
        if (model->values[i] == NULL) {
            assert_null(settings_get(model->set, names[i]));
            continue;
        }
        assert_true(settings_next(model->set, &each));
        assert_string_equal(each.name, names[i]);
        assert_string_equal(each.value, model->values[i]);
        assert_ptr_equal(settings_get(model->set, names[i]), each.value);
        size += strlen(each.name) + strlen(each.value) + 2;
    }
    assert_false(settings_next(model->set, &each));
    assert_int_equal(settings_size(model->set), size);
    assert_int_equal(model->set == NULL, size == 0);
}

static struct model build(unsigned *seed)
{
    struct model model = {0};
    struct settings_builder builder = {0};
    for (size_t left = pick(seed, 20); left > 0; left--) {
        size_t i = pick(seed, NAMES);
        model.values[i] = PICK(seed, values);
        settings_add(&builder, names[i], model.values[i]);
    }
    model.set = kept(settings_build(&builder));
    return model;
}

static struct model edit(struct model model, unsigned *seed)
{
    for (size_t left = pick(seed, 3); left > 0; left--) {
        size_t i = pick(seed, NAMES);
        model.values[i] = PICK(seed, values);
        model.set = kept(settings_with(model.set, names[i], model.values[i]));
    }
    return model;
}

static void expect_merge(struct model base, const struct model *overrides)
{
    for (size_t i = 0; i < NAMES; i++)
        base.values[i] = overrides->values[i] ? overrides->values[i] : base.values[i];
    base.set = kept(settings_merge(base.set, overrides->set));
    expect_model(&base);
}

static void expect_comparisons(const struct model *a, const struct model *b)
{
    struct settings_diff diff = settings_diff(a->set, b->set);
    struct setting change;
    unsigned different = 0;
    for (size_t i = 0; i < NAMES; i++) {
        if (a->values[i] == b->values[i])
            continue;
        different |= 1U << i;
        assert_true(settings_next_change(&diff, &change));
        assert_string_equal(change.name, names[i]);
        assert_ptr_equal(change.value, settings_get(b->set, names[i]));
    }
    assert_false(settings_next_change(&diff, &change));
    assert_int_equal(a->set == b->set, different == 0);
    assert_int_equal(settings_alike(a->set, b->set), (different & ~(1U << (NAMES - 1))) == 0);
    assert_int_equal(settings_parse_context(a->set) == settings_parse_context(b->set),
                     (different & (1U << DATESTYLE | 1U << SEARCH_PATH)) == 0);
}

static void sets_behave_as_maps(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        struct model a = build(&seed), b = one_in(&seed, 2) ? build(&seed) : edit(a, &seed);
        expect_model(&a);
        expect_model(&b);
        expect_merge(a, &b);
        expect_comparisons(&a, &b);
        sets_release();
    }
}

static void names_ignore_case(void **state)
{
    const struct settings *set = set_of("TimeZone=UTC;Application_Name=x;b=1");
    assert_set(set, "b=1;TimeZone=UTC;Application_Name=x");
    assert_string_equal(settings_get(set, "timezone"), "UTC");
    assert_set(kept(settings_with(set, "TIMEZONE", NULL)), "b=1;Application_Name=x");

    struct settings_builder builder = {0};
    settings_add_lower_case(&builder, "TimeZone", "UTC");
    assert_ptr_equal(kept(settings_build(&builder)), set_of("timezone=UTC"));
}

static void backend_options_are_split_off(void **state)
{
    const struct settings *set = set_of("log_connections=on;work_mem=1;post_auth_delay=0");
    assert_set(kept(settings_backend_options(set)), "log_connections=on;post_auth_delay=0");
    assert_set(kept(settings_without_backend_options(set)), "work_mem=1");
}

static void only_new_values_are_reported(void **state)
{
    struct buffer out = {0};
    settings_put_changes(&out, set_of("a=1;b=1;c=1"), set_of("a=1;b=2;D="));
    assert_written(&out, "S\0\0\0\10b\0002\0S\0\0\0\7D\0\0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sets_behave_as_maps),
        cmocka_unit_test(names_ignore_case),
        cmocka_unit_test(backend_options_are_split_off),
        cmocka_unit_test(only_new_values_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
