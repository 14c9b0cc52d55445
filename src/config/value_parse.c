/* Reading a value, and saying what is wrong with one. */
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "choices.h"
#include "members.h"
#include "name_list.h"
#include "nearest.h"
#include "text.h"
#include "value.h"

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
