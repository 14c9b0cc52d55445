/* What a pool's server answers to each set of startup parameters that it has accepted, so that most logins
 * need no server. Safe from any thread. */
#pragma once

#include <pthread.h>

#include "session/settings.h"

struct greeting {
    const struct settings *settings; /* the parameters, as the server spells them */
    const struct settings *reported; /* its ParameterStatus values */
};

struct greetings {
    pthread_mutex_t lock;
    const struct settings
        *plain; /* reported to a login without parameters; NULL until a server has been up */
    struct known_greeting *known;
};

void greetings_init(struct greetings *greetings);
/* Call with what each new server connection reports, or NULL to forget everything. */
void greetings_set_plain(struct greetings *greetings, const struct settings *reported);

/* These give new references, and false if they have nothing to give. */
bool greetings_find(struct greetings *greetings, const struct settings *startup, struct greeting *greeting);
/* For when no server can be had: assumes that it would accept the parameters and repeat them. */
bool greetings_guess(struct greetings *greetings, const struct settings *startup, struct greeting *greeting);

void greetings_learn(struct greetings *greetings, const struct settings *startup, struct greeting greeting);
