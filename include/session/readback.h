/* Asking a server what a client's transaction has left behind. Asking, instead of interpreting the SQL,
 * gets rollbacks, savepoints, errors and functions right. */
#pragma once

#include "session/settings.h"

/* State that cannot move to another server connection. */
enum pin {
    PIN_ADVISORY_LOCK = 1 << 0,
    PIN_TEMP_OBJECT = 1 << 1,
    PIN_HELD_CURSOR = 1 << 2,
    PIN_PREPARED = 1 << 3, /* a statement that a function prepared */
    PIN_UNKNOWN = 1 << 4,  /* the read-back failed */
};

/* Appends the reasons, separated by commas. */
void pins_describe(struct buffer *out, unsigned pins);

enum {
    MAX_SETTINGS_SIZE = 1024 * 1024,
    MAX_READ_BACK_SIZE = 32 * 1024 * 1024,
};

#define ASKED_AFTER_SET "set"
#define ASKED_AFTER_RESET "reset"

/* PostgreSQL cannot list custom settings, so their names come from the source of functions. */
struct name_hints {
    const struct settings *names; /* found when the catalog was read */
    uint32_t xmin;                /* functions written since have yet to be searched; 0 = all */
};

/* Appends a query for such names, one to a row, in the functions written since `xmin`. */
void name_hints_write_query(struct buffer *sql, uint32_t xmin);

struct readback {
    /* What to ask. */
    bool all_settings;
    struct settings_builder names;   /* settings to ask for by name, with the values below */
    bool guess_names;                /* functions may have run that the catalog does not know */
    struct settings_builder guesses; /* custom names that a statement mentioned */
    unsigned pins_asked;
    bool channels_asked; /* which also ends the listening */

    /* The answer. */
    struct settings_builder values;
    unsigned pins;
    struct settings_builder channels; /* in the client's encoding, and in hexadecimal as case matters */
    struct settings_builder from_sql; /* names made by PREPARE, in hexadecimal */
    unsigned long shared_statements;  /* how many of the pooler's own there are */
    const struct settings *asked_for; /* `names`, once the query is written */
    uint32_t rows_size;
    bool is_overfull; /* names or rows have been dropped, so the answer is of no use */
};

static inline bool readback_wanted(const struct readback *readback)
{
    return readback->all_settings || readback->names.count > 0 || readback->guesses.count > 0 ||
           readback->pins_asked != 0 || readback->channels_asked || readback->is_overfull;
}

/* `after` is ASKED_AFTER_SET or ASKED_AFTER_RESET. */
void readback_ask_for(struct readback *readback, const char *name, const char *after);
/* A statement that computes a setting's name usually gets it as an argument. Notes what looks like a custom
 * name in `data`, which is SQL if `quoted` and otherwise bound values. */
void readback_guess_from(struct readback *readback, struct bytes data, bool quoted);
/* Appends the text of one Query. `held` is what the server held before the transaction. */
void readback_write_query(struct readback *readback, const struct settings *held, struct name_hints hints,
                          struct buffer *sql);
/* Takes the body of each DataRow. Returns false if it is not an answer to that query, or one too many. */
bool readback_add_row(struct readback *readback, struct bytes row);
/* What the server holds now. `login` is the role that the connection logged in as. */
const struct settings *readback_settings(struct readback *readback, const struct settings *held,
                                         const char *login);
/* Decodes a name from `channels` or `from_sql`. The caller frees it. */
char *readback_decode(const char *hex);
/* Leaves it zeroed, ready for use. */
void readback_free(struct readback *readback);
