#include "members.h"

#include <ctype.h>
#include <stdlib.h>

#include "name_list.h"
#include "text.h"
#include "util/buffer.h"

#define MAX_WEIGHT 1000
#define TOO_MANY "a list may have at most " TEXT_OF(CONFIG_MAX_HOSTS) " hosts"

static bool is_socket(const char *host)
{
    return *host == '/' || *host == '@';
}

static bool has_one_colon(const char *text)
{
    const char *colon = strchr(text, ':');
    return colon != NULL && colon == strrchr(text, ':');
}

static const char *name_problem(const char *host)
{
    if (*host == '\0')
        return "a host in the list is empty";
    for (const char *c = host; *c != '\0' && !is_socket(host); c++) {
        if (!isalnum((unsigned char)*c) && strchr(".-_:%", *c) == NULL)
            return "expected an address, a host name, /directory or @name";
    }
    return NULL;
}

static const char *list_problem(const char *text, const char *(*item_problem)(char *item))
{
    struct name_list items = {0};
    name_list_split_at_commas(&items, text);
    const char *problem = items.count > CONFIG_MAX_HOSTS ? TOO_MANY : NULL;
    for (size_t i = 0; i < items.count && problem == NULL; i++)
        problem = item_problem(items.names[i]);
    name_list_free(&items);
    return problem;
}

/* An IPv6 address has at least two colons. */
/* NOLINTNEXTLINE(readability-non-const-parameter): list_problem sets the type. */
static const char *host_problem(char *host)
{
    const char *problem = name_problem(host);
    return problem == NULL && !is_socket(host) && has_one_colon(host) ? "the port goes in its own key, port"
                                                                      : problem;
}

const char *hosts_problem(const char *text)
{
    return list_problem(text, host_problem);
}

/* Returns -1 unless the text is a number up to `most`. */
static int number_up_to(char *text, int most)
{
    text = trim(text);
    long number = *text != '\0' && text[strspn(text, "0123456789")] == '\0' ? strtol(text, NULL, 10) : -1;
    return number <= most ? (int)number : -1;
}

const char *member_take_address(char *text, char **name, int *port)
{
    char *colon = is_socket(text) || has_one_colon(text) ? strrchr(text, ':') : NULL;
    if (*text == '[') {
        char *end = strchr(++text, ']');
        if (end == NULL || (end[1] != '\0' && end[1] != ':'))
            return "an IPv6 address with a port is written as [::1]:5432";
        colon = end[1] == ':' ? end + 1 : NULL;
        *end = '\0';
    }
    if (colon != NULL) {
        *colon = '\0';
        *port = number_up_to(colon + 1, UINT16_MAX);
        if (*port < 1)
            return "a port is a number from 1 to 65535";
    }
    *name = trim(text);
    return name_problem(*name);
}

static const char *take_member(char *text, struct cluster_member *member)
{
    char *star = strrchr(text, '*');
    int weight = star != NULL ? number_up_to(star + 1, MAX_WEIGHT) : 1;
    if (weight < 0)
        return "a weight, after *, is a number from 0 to " TEXT_OF(MAX_WEIGHT);
    if (star != NULL)
        *star = '\0';
    member->weight = (unsigned)weight;
    return member_take_address(trim(text), &member->name, &member->port);
}

static const char *member_problem(char *text)
{
    return take_member(text, &(struct cluster_member){0});
}

const char *members_problem(const char *text)
{
    return list_problem(text, member_problem);
}

struct cluster_members members_parse(const char *text, int default_port)
{
    struct name_list items = {0};
    name_list_split_at_commas(&items, text);
    struct cluster_members members = {items.count, xcalloc(items.count, sizeof *members.items)};
    for (size_t i = 0; i < items.count; i++) {
        struct cluster_member *member = &members.items[i];
        member->port = default_port;
        take_member(items.names[i], member);
        member->name = xstrdup(member->name);
    }
    name_list_free(&items);
    return members;
}

char *members_format(const struct cluster_members *members)
{
    struct buffer text = {0};
    for (size_t i = 0; i < members->count; i++) {
        const struct cluster_member *member = &members->items[i];
        bool is_ipv6 = !is_socket(member->name) && strchr(member->name, ':') != NULL;
        buffer_printf(&text, is_ipv6 ? "%s[%s]:%d" : "%s%s:%d", i > 0 ? "," : "", member->name, member->port);
        if (member->weight != 1)
            buffer_printf(&text, "*%u", member->weight);
    }
    char *spelling = xstrdup(buffer_string(&text));
    buffer_free(&text);
    return spelling;
}

const struct cluster_member *members_find(const struct cluster_members *members, const char *name, int port)
{
    for (size_t i = 0; i < members->count; i++) {
        const struct cluster_member *member = &members->items[i];
        if ((is_socket(name) ? strcmp : strcasecmp)(member->name, name) == 0 &&
            (port == 0 || port == member->port))
            return member;
    }
    return NULL;
}

void members_free(struct cluster_members *members)
{
    for (size_t i = 0; i < members->count; i++)
        free(members->items[i].name);
    free(members->items);
}
