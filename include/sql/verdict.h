/* What a statement may do, judged from its text and the database's catalog. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/buffer.h"
#include "util/hash.h"

struct sql_catalog;

/* Each bit means "may". A statement with no bit outside SQL_REMARKS is a read. */
enum sql_effect {
    SQL_WRITES = 1 << 0,            /* changes or locks data, or does anything else that must happen once */
    SQL_ADVANCES_SEQUENCE = 1 << 1, /* nextval, setval, a serial or identity default */
    SQL_READS_SEQUENCE = 1 << 2,    /* lastval, currval */
    SQL_NOTIFIES = 1 << 3,

    SQL_SETS_NAMED = 1 << 4,     /* a top-level SET gives each of `settings` a value for the session */
    SQL_SETS_CUSTOM = 1 << 5,    /* may set, for the session, the custom (dotted) names among `settings` */
    SQL_SETS_ANY = 1 << 6,       /* may set or reset any setting for the session, those in `settings` too */
    SQL_SETS_LOCAL = 1 << 7,     /* sets something until the transaction ends */
    SQL_SETS_PARSING = 1 << 8,   /* may change, if only locally, a setting that sql_setting_affects_parsing */
    SQL_ADVISORY_LOCKS = 1 << 9, /* takes session-level ones */
    SQL_TEMP_OBJECTS = 1 << 10,  /* creates them; SQL_CHANGES_CATALOG covers dropping */
    SQL_HELD_CURSORS = 1 << 11,  /* declares them */
    SQL_LISTENS = 1 << 12,
    SQL_UNLISTENS = 1 << 13, /* or looks at the channels: DISCARD ALL, pg_listening_channels */
    SQL_RELEASES = 1 << 14,  /* advisory unlock, CLOSE, DISCARD */
    SQL_DYNAMIC = 1 << 15,   /* PREPARE, EXECUTE or DEALLOCATE that `commands` does not list */
    SQL_OPAQUE = 1 << 16,    /* leaves state that cannot be named: setseed, LOAD, code we cannot read */

    SQL_CHANGES_CATALOG = 1 << 17,      /* DDL that can change a verdict */
    SQL_CONTROLS_TRANSACTION = 1 << 18, /* BEGIN, COMMIT, ROLLBACK, savepoints, SET TRANSACTION, CALL, DO */
    SQL_BEGINS = 1 << 19,               /* BEGIN, START TRANSACTION */
    /* Changes nothing, but the answer or the protocol flow depends on the backend, its transaction or
     * its read-only mode: COPY TO, FETCH, SHOW transaction_read_only, pg_backend_pid. */
    SQL_BACKEND_BOUND = 1 << 20,
    SQL_BORROWS_ROWS = 1 << 21, /* FETCH: its rows have the shape of whatever cursor has the name */
    SQL_HAS_COMMANDS = 1 << 22, /* `commands` is not empty */

    /* Another catalog could give other effects. */
    SQL_NEEDS_CATALOG = 1 << 23,
    /* Texts with equal fingerprints have equal effects and empty lists, unless they have this bit. */
    SQL_TEXT_MATTERS = 1 << 24,
    /* A standby cannot do it, or would do it in another way: it reads an unlogged table or a sequence, takes
     * a lock that only one host sees, or signals a backend. */
    SQL_PRIMARY_ONLY = 1 << 25,
};

#define SQL_REMARKS (SQL_NEEDS_CATALOG | SQL_TEXT_MATTERS | SQL_PRIMARY_ONLY)

/* What must be assumed of text that cannot be read or proven. */
#define SQL_ANYTHING                                                                                \
    (SQL_WRITES | SQL_ADVANCES_SEQUENCE | SQL_READS_SEQUENCE | SQL_NOTIFIES | SQL_SETS_ANY |        \
     SQL_SETS_LOCAL | SQL_SETS_PARSING | SQL_ADVISORY_LOCKS | SQL_TEMP_OBJECTS | SQL_HELD_CURSORS | \
     SQL_LISTENS | SQL_UNLISTENS | SQL_RELEASES | SQL_DYNAMIC | SQL_OPAQUE)

static inline bool sql_is_read(uint32_t effects)
{
    return (effects & ~(uint32_t)SQL_REMARKS) == 0;
}

/* How the server will read the text. All zeroes is the usual case. */
struct sql_dialect {
    bool backslash_escapes; /* standard_conforming_strings is off */
    bool converted;         /* client and server encodings differ, so non-ASCII names cannot be looked up */
    uint8_t multibyte;      /* private: how to step over trail bytes that look like ASCII */
    bool legacy_server;     /* private: not UTF-8, so the server folds and cuts non-ASCII names its own way */
};

/* The arguments are ParameterStatus values; NULL is allowed. */
struct sql_dialect sql_dialect_of(const char *client_encoding, const char *server_encoding,
                                  const char *standard_conforming_strings);

enum sql_form {
    SQL_FORM_OTHER,
    SQL_FORM_BEGIN,             /* only BEGIN [WORK | TRANSACTION], with no modes but those below */
    SQL_FORM_START_TRANSACTION, /* only START TRANSACTION, likewise */
};

/* The modes with which a transaction may begin on a standby. */
enum sql_mode {
    SQL_MODE_READ_UNCOMMITTED = 1,
    SQL_MODE_READ_COMMITTED = 2,
    SQL_MODE_REPEATABLE_READ = 3,
    SQL_ISOLATION_MODES = 3, /* holds one of those */
    SQL_MODE_READ_ONLY = 1 << 2,
    SQL_MODE_NOT_DEFERRABLE = 1 << 3,
};

struct sql_shape {
    /* Ignores comments, spacing, the case of bare words, literals and the length of lists of them. */
    struct hash128 fingerprint;
    enum sql_form form;
    uint8_t modes;
    bool has_time_literal; /* 'now', 'today' and the like, which freeze at Parse */
    bool has_comment;
};

/* The quick pass, run on every statement. It allocates nothing. */
struct sql_shape sql_scan(struct bytes text, struct sql_dialect dialect);
/* A constant BEGIN with these modes. */
const char *sql_begin_text(unsigned wanted);

/* False if nothing follows the first semicolon. It is quick, and does not look at quotes. */
bool sql_may_have_several(struct bytes text);
/* Takes the next statement, with its comments but without leading spaces or semicolon. One with semicolons of
 * its own (CREATE RULE, BEGIN ATOMIC) comes in pieces. */
bool sql_next_statement(struct bytes *text, struct sql_dialect dialect, struct bytes *statement);
/* Whether the text only rolls back the whole transaction. */
bool sql_is_rollback(struct bytes text, struct sql_dialect dialect);

/* The rest of the first comment that starts with "pgcarpool:"; empty if there is none. */
struct bytes sql_hint(struct bytes text, struct sql_dialect dialect);
/* Takes its next word. Spaces and commas separate them. */
bool sql_hint_next(struct bytes *hint, struct bytes *word);
/* In any letter case. */
bool sql_hint_has(struct bytes hint, const char *word);

enum {
    SQL_NAME_SIZE = 64
};

enum sql_command_kind {
    SQL_PREPARE,    /* name */
    SQL_EXECUTE,    /* name; also under EXPLAIN and CREATE TABLE AS */
    SQL_DEALLOCATE, /* name */
    SQL_DEALLOCATE_ALL,
    SQL_RESET, /* name: RESET x, SET [LOCAL] x TO DEFAULT and their other spellings */
    SQL_RESET_ALL,
    SQL_DISCARD_ALL,
};

/* A top-level statement that the pooler has to take part in. */
struct sql_command {
    enum sql_command_kind kind;
    bool local;       /* SET LOCAL x TO DEFAULT */
    bool last;        /* no statement follows it in the text */
    uint32_t ordinal; /* how many non-empty statements, and so CommandCompletes, come before it */
    uint32_t start;   /* offsets of its first token and just past its last one, without the semicolon */
    uint32_t end;
    char *name; /* folded and truncated as the server does; settings in lower case; NULL if it has none */
};

struct sql_verdict {
    uint32_t effects;
    uint32_t setting_count;
    char **settings; /* distinct and in lower case; "role" and "session_authorization" count as settings */
    uint32_t name_parameter_count;
    uint16_t *name_parameters; /* n for each set_config($n, ...): the bound value names the setting */
    uint32_t command_count;
    struct sql_command *commands;
};

/* The thorough pass. With a NULL catalog, the effects are those of the text and of well-known built-ins.
 * RESET, RESET ALL and DISCARD ALL are listed as commands and set no SQL_SETS_ bit but SQL_SETS_PARSING.
 * PREPARE and EXECUTE do not include the effects of the prepared statement: judge sql_prepared_body. */
void sql_judge(struct bytes text, struct sql_dialect dialect, const struct sql_catalog *catalog,
               struct sql_verdict *verdict);
void sql_verdict_free(struct sql_verdict *verdict);

/* What follows AS in one PREPARE statement. */
struct bytes sql_prepared_body(struct bytes prepare, struct sql_dialect dialect);
/* Whether the setting, named in lower case, changes what Parse makes of a text in a way that the server
 * does not itself notice later, as it does for search_path. */
bool sql_setting_affects_parsing(const char *name);
/* Appends what the effects mean, in words, separated by commas. */
void sql_describe_effects(struct buffer *out, uint32_t effects);
/* "read", "write", "stateful" or "opaque". */
const char *sql_verdict_name(uint32_t effects);
