#include "value.h"

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "members.h"
#include "name_list.h"
#include "text.h"
#include "util/buffer.h"

static_assert(sizeof(enum pool_mode) == sizeof(int), "enum fields are read and written as int");

struct choices {
    const char *const *names;
    size_t count; /* of those that can be written */
};

static const char *const pool_modes[] = {
    [POOL_SESSION] = "session",
    [POOL_TRANSACTION] = "transaction",
    [POOL_STATEMENT] = "statement",
};

static const char *const auth_types[] = {
    [AUTH_ANY] = "any",
    [AUTH_TRUST] = "trust",
    [AUTH_PLAIN] = "plain",
    [AUTH_MD5] = "md5",
    [AUTH_SCRAM] = "scram-sha-256",
    [AUTH_CERT] = "cert",
    [AUTH_HBA] = "hba",
    [AUTH_LDAP] = "ldap",
    [AUTH_PAM] = "pam",
    [AUTH_PASSTHROUGH] = "passthrough",
    [AUTH_PEER] = "peer",
    [AUTH_REJECT] = "reject",
    [AUTH_OWN_UID] = "own-uid",
};

static const char *const sslmodes[] = {
    [SSLMODE_DISABLE] = "disable", [SSLMODE_ALLOW] = "allow",         [SSLMODE_PREFER] = "prefer",
    [SSLMODE_REQUIRE] = "require", [SSLMODE_VERIFY_CA] = "verify-ca", [SSLMODE_VERIFY_FULL] = "verify-full",
};

static const char *const bindings[] = {
    [BINDING_DISABLE] = "disable",
    [BINDING_PREFER] = "prefer",
    [BINDING_REQUIRE] = "require",
};

static const char *const sizings[] = {
    [SIZING_FIXED] = "fixed",
    [SIZING_ADAPTIVE] = "adaptive",
};

static const char *const balances[] = {
    [BALANCE_ROUND_ROBIN] = "round-robin",
    [BALANCE_DISABLE] = "disable",
};

static const char *const routings[] = {
    [READS_ON_PRIMARY] = "primary",
    [READS_ON_REPLICAS] = "replicas",
};

static const char *const consistencies[] = {
    [CONSISTENCY_GLOBAL] = "global",
    [CONSISTENCY_CLIENT] = "client",
    [CONSISTENCY_EVENTUAL] = "eventual",
};

static const char *const log_formats[] = {
    [LOG_AS_TEXT] = "text",
    [LOG_AS_JSON] = "json",
};

/* NULL if the type is not an enum. */
static const struct choices *choices_of(const struct key *key)
{
    static const struct choices by_type[] = {
        [TYPE_POOL_MODE] = {pool_modes, COUNT_OF(pool_modes)},
        [TYPE_AUTH_TYPE] = {auth_types, AUTH_PEER},
        [TYPE_SSLMODE] = {sslmodes, COUNT_OF(sslmodes)},
        [TYPE_BINDING] = {bindings, COUNT_OF(bindings)},
        [TYPE_ROUTING] = {routings, COUNT_OF(routings)},
        [TYPE_CONSISTENCY] = {consistencies, COUNT_OF(consistencies)},
        [TYPE_LOG_FORMAT] = {log_formats, COUNT_OF(log_formats)},
        [TYPE_SIZING] = {sizings, COUNT_OF(sizings)},
        [TYPE_BALANCE] = {balances, COUNT_OF(balances)},
    };
    return by_type[key->type].names != NULL ? &by_type[key->type] : NULL;
}

const char *pool_mode_name(enum pool_mode mode)
{
    return pool_modes[mode];
}

const char *auth_type_name(enum auth_type type)
{
    return auth_types[type];
}

const char *sslmode_name(enum sslmode mode)
{
    return sslmodes[mode];
}

const char *load_balance_name(enum load_balance balance)
{
    return balances[balance];
}

bool value_is_string(const struct key *key)
{
    return key->type == TYPE_TEXT || key->type == TYPE_SQL || key->type == TYPE_HOST ||
           key->type == TYPE_CLUSTER || key->type == TYPE_SECRET;
}

bool value_is_list(const struct key *key)
{
    return key->type == TYPE_LIST || key->type == TYPE_PHRASES;
}

static char *describe_choices(const struct choices *choices)
{
    struct buffer text = {0};
    for (size_t i = 0; i + 1 < choices->count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "", choices->names[i]);
    char *description = xasprintf("%s or %s", buffer_string(&text), choices->names[choices->count - 1]);
    buffer_free(&text);
    return description;
}

static char *describe_range(const struct key *key, const char *what)
{
    if (key->most < INT_MAX)
        return xasprintf("%s from %d to %d", what, key->least, key->most);
    return key->least > 0 ? xasprintf("%s from %d", what, key->least) : xstrdup(what);
}

char *value_describe(const struct key *key)
{
    if (choices_of(key) != NULL)
        return describe_choices(choices_of(key));
    switch (key->type) {
    case TYPE_BOOL:
        return xstrdup("on or off");
    case TYPE_COUNT:
        return describe_range(key, "a whole number");
    case TYPE_FILE_MODE:
        return xstrdup("an octal mode with its leading 0");
    case TYPE_DURATION:
        return describe_range(key, "seconds");
    case TYPE_SIZE:
        return key->most < INT_MAX
                   ? xasprintf("bytes, or a number with kB or MB, up to %d MB", key->most >> 20)
                   : xstrdup("bytes, or a number with kB, MB or GB");
    case TYPE_LIST:
        return xstrdup("a list");
    case TYPE_PHRASES:
        return xstrdup("names separated by commas");
    case TYPE_BUDGET:
        return xstrdup("off, a whole number, or a share from 1% to 100%");
    case TYPE_SQL:
        return xstrdup("SQL");
    default:
        return key->most < INT_MAX ? xasprintf("text of up to %d bytes", key->most) : xstrdup("text");
    }
}

/* Starts with PgBouncer's words. */
static bool report_invalid(const struct key *key, struct place place, const char *shown, const char *cause)
{
    if (place.line > 0)
        report_error(place, "invalid value \"%s\" for parameter %s in configuration (%s:%zu): %s", shown,
                     key->name, place.file, place.line, cause);
    else
        report_error(place, "invalid value \"%s\" for parameter %s: %s", shown, key->name, cause);
    return false;
}

static bool refuse(const struct key *key, struct place place, const char *text, const char *hint)
{
    char *expected = value_describe(key);
    char *cause = xasprintf("expected %s%s", expected, hint);
    report_invalid(key, place, quotable(text), cause);
    free(cause);
    free(expected);
    return false;
}

static bool in_range(const struct key *key, struct place place, const char *text, double number)
{
    if (number < 0 && key->least == 0)
        return refuse(key, place, text, ", not negative");
    if (number > INT_MAX && key->most == INT_MAX)
        return refuse(key, place, text, ", at most 2147483647");
    return (number >= key->least && number <= key->most) || refuse(key, place, text, "");
}

/* PgBouncer checks no range, and files have -1 or 4294967295 for "no limit". */
static long long within_reason(const struct key *key, struct place place, long long number)
{
    long long taken = number;
    if (number < 0 && key->least == 0)
        taken = strcmp(key->name, "listen_backlog") == 0 ? INT_MAX : 0; /* as listen() takes it */
    else if (number > INT_MAX && number <= UINT_MAX && key->most == INT_MAX)
        taken = INT_MAX;
    if (taken != number)
        report_warning(place, "%s = %lld is taken as %lld", key->name, number, taken);
    return taken;
}

/* Overflow saturates, which every range refuses. */
static bool read_integer(const char *text, int base, long long *number)
{
    char *end;
    *number = strtoll(text, &end, base);
    return end != text && *end == '\0';
}

static bool parse_bool(const struct key *key, bool *field, struct place place, const char *text)
{
    long long number = is_one_of(text, "on true yes");
    if (!number && !is_one_of(text, "off false no") && !read_integer(text, 0, &number))
        return refuse(key, place, text, "");
    *field = number != 0;
    return true;
}

static bool parse_integer(const struct key *key, int *field, struct place place, const char *text)
{
    long long number;
    /* PgBouncer reads 010 as eight in a global setting, and as ten in an entry. */
    bool is_yaml_octal = strncmp(text, "0o", 2) == 0;
    if (is_yaml_octal ? !read_integer(text + 2, 8, &number)
                      : !read_integer(text, key->is_global ? 0 : 10, &number))
        return refuse(key, place, text, "");
    long long written = number;
    if (key->is_global && key->type == TYPE_COUNT)
        number = within_reason(key, place, number);
    if (!in_range(key, place, text, (double)number))
        return false;

    if (key->type == TYPE_FILE_MODE && *text != '0' && number > 0777)
        report_warning(place, "%s is 0%llo, because a number is octal only with a leading 0", key->name,
                       number);
    long long decimal;
    if (key->type == TYPE_COUNT && read_integer(text, 10, &decimal) && decimal != written)
        report_warning(place, "%s is %lld, because a leading 0 makes a number octal", key->name, number);
    *field = (int)number;
    return true;
}

/* The units are PostgreSQL's. Returns 0 for any other. */
static double microseconds_in(const char *unit)
{
    static const struct {
        const char *name;
        double microseconds;
    } units[] = {{"", 1e6}, {"us", 1}, {"ms", 1e3}, {"s", 1e6}, {"min", 60e6}, {"h", 3600e6}, {"d", 86400e6}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcasecmp(unit, units[i].name) == 0)
            return units[i].microseconds;
    }
    return 0;
}

double duration_of(const char *text)
{
    char *end;
    double number = strtod(text, &end);
    bool is_decimal = end != text && end <= text + strspn(text, BLANKS "0123456789.eE+-");
    double unit = microseconds_in(skip_blanks(end));
    if (!is_decimal || unit == 0)
        return NAN;
    /* Decades are as good as for ever. */
    return isfinite(number) ? fmin(number * unit, INT_MAX * 1e6) : number;
}

static bool parse_duration(const struct key *key, uint64_t *field, struct place place, const char *text)
{
    double microseconds = duration_of(text);
    if (isnan(microseconds))
        return refuse(key, place, text, ", as in 30 or 0.5, or a number with us, ms, s, min, h or d");
    if (!in_range(key, place, text, microseconds / 1e6))
        return false;
    /* A tiny timeout must not round to 0, which turns it off. */
    *field = microseconds > 0 && microseconds < 1 ? 1 : (uint64_t)llround(microseconds);
    return true;
}

/* Each is 1024 of the one before, as in PostgreSQL. */
static const char *const size_units[] = {"", "kB", "MB", "GB"};

static bool parse_size(const struct key *key, uint64_t *field, struct place place, const char *text)
{
    char *end;
    long long number = strtoll(text, &end, 10);
    long long most = key->most < INT_MAX ? key->most : LLONG_MAX / 2;
    for (unsigned i = 0; i < COUNT_OF(size_units) && end != text && number >= 0; i++) {
        if (strcasecmp(skip_blanks(end), size_units[i]) == 0 && number <= most >> 10 * i) {
            *field = (uint64_t)number << 10 * i;
            return true;
        }
    }
    return refuse(key, place, text, "");
}

static const char *format_size(uint64_t size, char scratch[VALUE_SCRATCH_SIZE])
{
    size_t unit = 0;
    for (; size > 0 && size % 1024 == 0 && unit + 1 < COUNT_OF(size_units); unit++)
        size /= 1024;
    snprintf(scratch, VALUE_SCRATCH_SIZE, "%llu%s", (unsigned long long)size, size_units[unit]);
    return scratch;
}

static bool parse_choice(const struct key *key, int *field, struct place place, const char *text)
{
    const struct choices *choices = choices_of(key);
    struct nearest nearest = {.word = text};
    for (size_t i = 0; i < choices->count; i++) {
        if (strcasecmp(text, choices->names[i]) == 0) {
            *field = (int)i;
            return true;
        }
    }
    for (size_t i = 0; i < choices->count; i++)
        nearest_consider(&nearest, choices->names[i]);
    return refuse(key, place, text, nearest.hint);
}

static bool parse_budget(const struct key *key, struct connection_budget *field, struct place place,
                         const char *text)
{
    if (is_one_of(text, "off false no")) {
        *field = (struct connection_budget){0};
        return true;
    }
    char *end;
    long long amount = strtoll(text, &end, 10);
    bool is_percent = strcmp(skip_blanks(end), "%") == 0;
    if (end == text ||
        (is_percent ? amount < 1 || amount > 100 : *end != '\0' || amount < 0 || amount > INT_MAX))
        return refuse(key, place, text, "");
    *field = (struct connection_budget){(int)amount, is_percent};
    return true;
}

/* No message here shows the text, which may be a password or have swallowed one. */
static bool parse_string(const struct key *key, char **field, struct place place, const char *text)
{
    if (strlen(text) > (size_t)key->most)
        return refuse(key, place, "...", "");
    const char *problem = key->type == TYPE_HOST      ? hosts_problem(text)
                          : key->type == TYPE_CLUSTER ? members_problem(text)
                                                      : NULL;
    if (problem != NULL)
        return report_invalid(key, place, "...", problem);
    value_free(key, field);
    *field = *text != '\0' ? xstrdup(text) : NULL;
    return true;
}

static bool parse_list(const struct key *key, struct name_list *field, struct place place, const char *text)
{
    const char *problem = name_list_parse(field, text, key->type == TYPE_PHRASES ? "," : BLANKS ",");
    return problem == NULL || report_invalid(key, place, quotable(text), problem);
}

bool value_parse(const struct key *key, void *field, struct place place, const char *text)
{
    if (value_is_string(key))
        return parse_string(key, field, place, text);
    if (choices_of(key) != NULL)
        return parse_choice(key, field, place, text);
    switch (key->type) {
    case TYPE_BOOL:
        return parse_bool(key, field, place, text);
    case TYPE_DURATION:
        return parse_duration(key, field, place, text);
    case TYPE_SIZE:
        return parse_size(key, field, place, text);
    case TYPE_LIST:
    case TYPE_PHRASES:
        return parse_list(key, field, place, text);
    case TYPE_BUDGET:
        return parse_budget(key, field, place, text);
    default:
        return parse_integer(key, field, place, text);
    }
}

static const char *format_budget(const struct connection_budget *budget, char scratch[VALUE_SCRATCH_SIZE])
{
    snprintf(scratch, VALUE_SCRATCH_SIZE, "%d%s", budget->amount, budget->is_percent ? "%" : "");
    return budget->amount > 0 ? scratch : "off";
}

const char *value_format(const struct key *key, const void *field, char scratch[VALUE_SCRATCH_SIZE])
{
    if (value_is_string(key))
        return *(char *const *)field;
    if (choices_of(key) != NULL)
        return choices_of(key)->names[*(const int *)field];
    switch (key->type) {
    case TYPE_BOOL:
        return *(const bool *)field ? "1" : "0";
    case TYPE_DURATION:
        snprintf(scratch, VALUE_SCRATCH_SIZE, "%g", (double)*(const uint64_t *)field / 1e6);
        return scratch;
    case TYPE_LIST:
    case TYPE_PHRASES:
        return ((const struct name_list *)field)->text;
    case TYPE_SIZE:
        return format_size(*(const uint64_t *)field, scratch);
    case TYPE_BUDGET:
        return format_budget(field, scratch);
    default:
        snprintf(scratch, VALUE_SCRATCH_SIZE, "%d", *(const int *)field);
        return scratch;
    }
}

static size_t scalar_size(const struct key *key)
{
    if (key->type == TYPE_BOOL)
        return sizeof(bool);
    if (key->type == TYPE_BUDGET)
        return sizeof(struct connection_budget);
    return key->type == TYPE_DURATION || key->type == TYPE_SIZE ? sizeof(uint64_t) : sizeof(int);
}

bool value_equal(const struct key *key, const void *a, const void *b)
{
    if (value_is_list(key))
        return name_list_equal(a, b);
    if (key->type == TYPE_BUDGET) {
        const struct connection_budget *first = a, *second = b;
        return first->amount == second->amount && first->is_percent == second->is_percent;
    }
    if (!value_is_string(key))
        return memcmp(a, b, scalar_size(key)) == 0;
    const char *first = *(char *const *)a;
    const char *second = *(char *const *)b;
    return first != NULL && second != NULL ? strcmp(first, second) == 0 : first == second;
}

void value_copy(const struct key *key, void *field, const void *source)
{
    value_free(key, field);
    if (value_is_list(key)) {
        const struct name_list *list = source;
        name_list_set(field, list->names, list->count);
        name_list_set_text(field, list->text);
    } else if (value_is_string(key)) {
        *(char **)field = xstrdup(*(char *const *)source);
    } else {
        memcpy(field, source, scalar_size(key));
    }
}

void value_free(const struct key *key, void *field)
{
    if (value_is_list(key)) {
        name_list_free(field);
    } else if (value_is_string(key)) {
        free_secret(*(char **)field);
        *(char **)field = NULL;
    }
}
