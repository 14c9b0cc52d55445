#include "cache/terms.h"

#include <math.h>
#include <strings.h>

#include "sql/verdict.h"

enum {
    MAX_DURATION_SIZE = 31
};

struct reading {
    struct cache_terms terms;
    struct slot_set *tags;
    unsigned tag_count;
    bool has_ttl;
    bool has_options;
};

/* Takes the start off the word, if it has it in any letter case. */
static bool take_start(struct bytes *word, const char *start)
{
    size_t size = strlen(start);
    bool found = word->size >= size && strncasecmp(word->data, start, size) == 0;
    *word = bytes_after(*word, found ? size : 0);
    return found;
}

static bool read_duration(struct bytes value, uint64_t *duration)
{
    char text[MAX_DURATION_SIZE + 1] = "";
    memcpy(text, value.data, value.size <= MAX_DURATION_SIZE ? value.size : 0);
    double microseconds = duration_of(text);
    bool is_valid = isfinite(microseconds) && microseconds >= 0;
    *duration = is_valid ? (uint64_t)microseconds : 0;
    return is_valid;
}

/* Returns what is wrong with it, or NULL. Other words are for routing and for rules. */
static const char *read_word(struct reading *reading, struct bytes word)
{
    static const char bad_duration[] =
        "A duration is a number of seconds, or a number with ms, s, min, h or d.";
    const char *problem = NULL;
    if (take_start(&word, "ttl=")) {
        reading->has_ttl = true;
        problem = read_duration(word, &reading->terms.ttl) ? NULL : bad_duration;
    } else if (take_start(&word, "swr=")) {
        problem = read_duration(word, &reading->terms.swr) ? NULL : bad_duration;
    } else if (take_start(&word, "tag=")) {
        if (!cache_tag_is_valid(word) || ++reading->tag_count > CONFIG_MAX_CACHE_TAGS)
            problem = "There may be " CACHE_TAG_RULES ".";
        else
            slot_set_add(reading->tags, slot_of_tag(word));
    } else if (memchr(word.data, '=', word.size) != NULL) {
        return "Its options are ttl=, swr= and tag=, without spaces.";
    } else {
        /* Or "ttl=30 ms" would be half a minute. */
        return sql_hint_has(word, "ms") || sql_hint_has(word, "us") ? bad_duration : NULL;
    }
    reading->has_options = true;
    return problem;
}

struct cache_terms cache_terms_of(const struct config_rule *rule, struct bytes hint, struct slot_set *tags)
{
    struct reading reading = {.tags = tags};
    if (rule != NULL) {
        reading.terms = (struct cache_terms){rule->cache_ttl, rule->cache_swr};
        reading.has_ttl = rule->cache_ttl > 0;
        for (size_t i = 0; i < rule->cache_tags.count; i++)
            slot_set_add(tags, slot_of_tag(bytes_of(rule->cache_tags.names[i])));
    }
    bool asks = false;
    const char *problem = NULL;
    for (struct bytes word; sql_hint_next(&hint, &word);) {
        struct bytes rest = word;
        bool refuses = take_start(&rest, "no");
        if (take_start(&rest, "cache") && rest.size == 0) {
            if (refuses)
                return (struct cache_terms){0};
            asks = true;
        } else if (problem == NULL) {
            problem = read_word(&reading, word);
        }
    }
    if (!asks)
        problem = reading.has_options ? "The word \"cache\" is missing." : NULL;
    else if (problem == NULL && !reading.has_ttl)
        problem = "It needs a ttl, as in \"cache ttl=30s\".";
    return problem ? (struct cache_terms){.problem = problem} : reading.terms;
}
