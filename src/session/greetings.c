#include "session/greetings.h"

#include <stdlib.h>

#include "util/hash.h"

enum {
    MAX_KNOWN = 1024,
    MAX_APPLICATION_NAME = 63,
};

struct known_greeting {
    UT_hash_handle hh;
    const struct settings *startup;
    struct greeting greeting;
};

void greetings_init(struct greetings *greetings)
{
    *greetings = (struct greetings){0};
    pthread_mutex_init(&greetings->lock, NULL);
}

static void forget_oldest(struct greetings *greetings)
{
    struct known_greeting *known = greetings->known;
    HASH_REMOVE(greetings->known, known);
    settings_unref(known->startup);
    settings_unref(known->greeting.settings);
    settings_unref(known->greeting.reported);
    free(known);
}

void greetings_set_plain(struct greetings *greetings, const struct settings *reported)
{
    pthread_mutex_lock(&greetings->lock);
    if (reported != greetings->plain || reported == NULL) {
        settings_replace(&greetings->plain, settings_ref(reported));
        while (greetings->known != NULL)
            forget_oldest(greetings);
    }
    pthread_mutex_unlock(&greetings->lock);
}

static bool look_up(struct greetings *greetings, const struct settings *startup, struct greeting *greeting)
{
    pthread_mutex_lock(&greetings->lock);
    struct known_greeting *known;
    HASH_FIND_PTR(greetings->known, &startup, known);
    *greeting = known ? known->greeting : (struct greeting){.reported = startup ? NULL : greetings->plain};
    settings_ref(greeting->settings);
    settings_ref(greeting->reported);
    pthread_mutex_unlock(&greetings->lock);
    return greeting->reported != NULL;
}

static void greetings_add(struct greetings *greetings, const struct settings *startup,
                          struct greeting greeting)
{
    pthread_mutex_lock(&greetings->lock);
    struct known_greeting *known;
    HASH_FIND_PTR(greetings->known, &startup, known);
    if (known == NULL && startup != NULL) {
        if (HASH_COUNT(greetings->known) == MAX_KNOWN)
            forget_oldest(greetings);
        known = xcalloc(1, sizeof *known);
        known->startup = settings_ref(startup);
        known->greeting = (struct greeting){settings_ref(greeting.settings), settings_ref(greeting.reported)};
        HASH_ADD_PTR(greetings->known, startup, known);
    }
    pthread_mutex_unlock(&greetings->lock);
}

/* Every server accepts such a name and reports it unchanged. */
static bool is_plain_name(const char *name)
{
    size_t length = 0;
    while (name[length] >= ' ' && name[length] <= '~')
        length++;
    return name[length] == '\0' && length <= MAX_APPLICATION_NAME;
}

static void set_name(struct greeting *greeting, const char *name)
{
    settings_replace(&greeting->settings, settings_with(greeting->settings, APPLICATION_NAME, name));
    settings_replace(&greeting->reported, settings_with(greeting->reported, APPLICATION_NAME, name));
}

/* Clients often differ in nothing but application_name, which therefore needs no server's word. */
bool greetings_find(struct greetings *greetings, const struct settings *startup, struct greeting *greeting)
{
    if (look_up(greetings, startup, greeting))
        return true;
    const char *name = settings_get(startup, APPLICATION_NAME);
    if (name == NULL || !is_plain_name(name))
        return false;
    const struct settings *rest = settings_with(startup, APPLICATION_NAME, NULL);
    bool found = look_up(greetings, rest, greeting);
    settings_unref(rest);
    if (found) {
        set_name(greeting, name);
        greetings_add(greetings, startup, *greeting);
    }
    return found;
}

void greetings_learn(struct greetings *greetings, const struct settings *startup, struct greeting greeting)
{
    greetings_add(greetings, startup, greeting);
    if (settings_get(startup, APPLICATION_NAME) == NULL)
        return;
    struct greeting plain;
    if (!look_up(greetings, NULL, &plain))
        return;
    const struct settings *rest = settings_with(startup, APPLICATION_NAME, NULL);
    struct greeting unnamed = {
        settings_with(greeting.settings, APPLICATION_NAME, NULL),
        settings_with(greeting.reported, APPLICATION_NAME, settings_get(plain.reported, APPLICATION_NAME)),
    };
    greetings_add(greetings, rest, unnamed);
    settings_unref(rest);
    settings_unref(plain.reported);
    settings_unref(unnamed.settings);
    settings_unref(unnamed.reported);
}

bool greetings_guess(struct greetings *greetings, const struct settings *startup, struct greeting *greeting)
{
    struct greeting plain;
    if (!look_up(greetings, NULL, &plain))
        return false;
    struct settings_builder reported = {0};
    for (struct setting each = {0}; settings_next(plain.reported, &each);) {
        const char *given = settings_get(startup, each.name);
        settings_add(&reported, each.name, given ? given : each.value);
    }
    settings_unref(plain.reported);
    *greeting = (struct greeting){settings_ref(startup), settings_build(&reported)};
    return true;
}
