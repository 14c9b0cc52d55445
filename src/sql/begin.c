/* The statements that only begin or end a transaction. */
#include "begin.h"

#include "judge.h"
#include "sql/ending.h"

enum {
    MAX_TOKENS = 16,
    MAX_MODE_WORDS = 4,
};

static const struct mode {
    const char *words[MAX_MODE_WORDS + 1];
    uint8_t bit;
    uint8_t rivals;
} modes[] = {
    {{"isolation", "level", "read", "uncommitted"}, SQL_MODE_READ_UNCOMMITTED, SQL_ISOLATION_MODES},
    {{"isolation", "level", "read", "committed"}, SQL_MODE_READ_COMMITTED, SQL_ISOLATION_MODES},
    {{"isolation", "level", "repeatable", "read"}, SQL_MODE_REPEATABLE_READ, SQL_ISOLATION_MODES},
    {{"read", "only"}, SQL_MODE_READ_ONLY, 0},
    {{"not", "deferrable"}, SQL_MODE_NOT_DEFERRABLE, 0},
};

static const struct mode *take_mode(const struct token **rest)
{
    for (const struct mode *mode = modes; mode < modes + COUNT_OF(modes); mode++) {
        size_t count = 0;
        while (mode->words[count] != NULL && token_is(*rest + count, mode->words[count]))
            count++;
        if (mode->words[count] == NULL) {
            *rest += count;
            return mode;
        }
    }
    return NULL;
}

void begin_recognise(struct bytes text, struct sql_dialect dialect, struct sql_shape *shape)
{
    struct lexer lexer = lexer_over(text, dialect);
    struct token tokens[MAX_TOKENS + 1] = {[MAX_TOKENS] = {.kind = TOKEN_OTHER}};
    for (size_t i = 0; i < MAX_TOKENS; i++)
        tokens[i] = lexer_next(&lexer);
    bool begin = token_is(&tokens[0], "begin");
    bool noun = token_is(&tokens[1], "transaction") || (begin && token_is(&tokens[1], "work"));
    const struct token *rest = &tokens[1 + noun];
    unsigned found = 0;
    while (rest->kind != TOKEN_END && rest->kind != TOKEN_SEMICOLON) {
        rest += found != 0 && rest->kind == TOKEN_COMMA;
        const struct mode *mode = take_mode(&rest);
        if (mode == NULL)
            return;
        found = (found & ~(unsigned)mode->rivals) | mode->bit;
    }
    rest += rest->kind == TOKEN_SEMICOLON;
    if (rest->kind != TOKEN_END || !(begin || (noun && token_is(&tokens[0], "start"))))
        return;
    shape->form = begin ? SQL_FORM_BEGIN : SQL_FORM_START_TRANSACTION;
    shape->modes = (uint8_t)found;
}

static bool take_ending(struct lexer *lexer)
{
    struct token verb = lexer_next(lexer), next = lexer_next(lexer);
    if (token_among(&next, "work transaction"))
        next = lexer_next(lexer);
    return token_among(&verb, "commit end rollback abort") &&
           (next.kind == TOKEN_END || next.kind == TOKEN_SEMICOLON);
}

bool sql_starts_by_ending(struct bytes text, struct sql_dialect dialect)
{
    struct lexer lexer = lexer_over(text, dialect);
    return take_ending(&lexer);
}

bool sql_only_ends_transaction(struct bytes text, struct sql_dialect dialect)
{
    struct lexer lexer = lexer_over(text, dialect);
    return take_ending(&lexer) && lexer_next(&lexer).kind == TOKEN_END;
}

#define WITH_ACCESS(begin)                                                                    \
    {                                                                                         \
        begin, begin " READ ONLY", begin " NOT DEFERRABLE", begin " READ ONLY NOT DEFERRABLE" \
    }

const char *sql_begin_text(unsigned wanted)
{
    static const char *const texts[][4] = {
        WITH_ACCESS("BEGIN"),
        [SQL_MODE_READ_UNCOMMITTED] = WITH_ACCESS("BEGIN ISOLATION LEVEL READ UNCOMMITTED"),
        [SQL_MODE_READ_COMMITTED] = WITH_ACCESS("BEGIN ISOLATION LEVEL READ COMMITTED"),
        [SQL_MODE_REPEATABLE_READ] = WITH_ACCESS("BEGIN ISOLATION LEVEL REPEATABLE READ"),
    };
    return texts[wanted & SQL_ISOLATION_MODES][wanted / SQL_MODE_READ_ONLY];
}
