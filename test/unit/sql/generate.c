#include "generate.h"

#include <ctype.h>

#include "../seeded.h"

enum {
    MAX_DEPTH = 7
};

/* Alternatives are separated by '|' and words by spaces. "@x" expands rule x, and "*x" a list of it. The
 * first alternative leads to no recursion. */
/* NOLINTBEGIN(bugprone-suspicious-missing-comma): a rule can take several lines. */
static const char *const rules[128] = {
    ['S'] = "@q|@q|@q|@w|@w|@u|WITH c AS ( @w ) @q|WITH c AS ( @q ) , d AS MATERIALIZED ( @w ) @q|"
            "WITH c AS ( @q ) @w|WITH RECURSIVE c AS ( @q ) CYCLE @n SET @n USING @n @w|EXPLAIN @q|"
            "EXPLAIN ( ANALYZE , VERBOSE ) @w|EXPLAIN ANALYZE @q|COPY ( @q ) TO STDOUT|COPY ( @w ) TO STDOUT|"
            "DECLARE @n CURSOR FOR @q",
    ['q'] = "SELECT @v|SELECT @c @i FROM @f @k|SELECT @c , @c @i FROM @f WHERE @e @k|SELECT @c @i|( @q ) @k|"
            "SELECT @c FROM @f UNION @q|VALUES *r|TABLE @t @k|WITH c AS ( @S ) SELECT @c @i FROM c",
    ['w'] = "DELETE FROM @t|INSERT INTO @t VALUES *r @R|INSERT INTO @t ( @n ) @q @R|UPDATE @T SET @n = @e @R|"
            "INSERT INTO @t VALUES *r ON CONFLICT ( @n ) DO UPDATE SET @n = @e|DELETE FROM @T WHERE @e @R|"
            "UPDATE @T SET @n = DEFAULT FROM @f|MERGE INTO @T USING @t ON @e WHEN MATCHED THEN DELETE",
    ['u'] = "BEGIN|COMMIT|LOCK @t|TRUNCATE @t|SET @n = @s|SET LOCAL @n TO @s|RESET @n|SHOW @n|NOTIFY @n , @s|"
            "COPY @t FROM STDIN|CREATE TABLE @t AS @q|DEALLOCATE @n|PREPARE @n AS @q|CALL @n ( @e )|"
            "CREATE RULE r AS ON INSERT TO @t DO ( @q ; @w )|CREATE PROCEDURE p ( ) BEGIN ATOMIC END|"
            "CREATE FUNCTION f ( ) RETURNS int BEGIN ATOMIC @q ; SELECT 1 end ; SELECT 1 AS case ; END",
    ['i'] = "||||||INTO @t|INTO TEMP @t",
    ['k'] =
        "||||||FOR UPDATE|FOR SHARE|FOR NO KEY UPDATE SKIP LOCKED|FOR KEY SHARE OF @n|LIMIT @v|FOR READ ONLY",
    ['R'] = "|RETURNING @c",
    ['c'] = "@e|@e|@e AS @l|@e @n|@n",
    ['l'] = "@n|into|for|as|select|from|end",
    ['f'] = "@t|@t @n|@t JOIN @t USING ( @n )|( @q ) AS @n|@n ( @e ) , @t",
    ['t'] = "@n|@n . @l",
    ['T'] = "@t|ONLY @t|ONLY ( @t )|@t AS @n|@t * x",
    ['r'] = "( @v , @v )|( @v , @v :: int , DEFAULT , now ( ) )|( @e )",
    ['e'] =
        "@v|@n|@n . @l|@e + @e|@e = @e|@n ( @e )|( @q )|@e IN ( *v )|CASE WHEN @e THEN @e ELSE @e END|"
        "@e :: @n|ARRAY [ *v ]|substring ( @n FROM @e )|current_setting ( @g )|set_config ( @g , @e , @b )|"
        "nextval ( @s )|( @e ) . @n|@e AND @e",
    ['g'] = "'a.b'|'work_mem'|'transaction_read_only'|$1|@n|'a.b' :: text",
    ['b'] = "true|false|@n",
    ['n'] =
        "a|b|update|share|set|insert|delete|merge|key|no|lock|\"update\"|\"a;\"\"b\"|caf\xc3\xa9|risky|a$b",
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

static const char *const strings[] = {
    "'x'",        "''",        "'it''s; DELETE FROM t'", "E'\\'; --'",  "e'\\\\'", "'\\'",       "$$'; /*$$",
    "$q$ $$;$q$", "'a'\n'b;'", "E'a' --'\n'\\''",        "U&'\\0041;'", "'/*'",    "'\xc3\xa9'", "$_1$$_$_1$",
};

static const char *const other_values[] = {"1",    "42.5", ".5e-3", "$1",   "$27",
                                           "NULL", "true", "B'01'", "x'1f'"};

static const char *const gaps[] = {
    " ", " ", " ", " ", "  ", "\t", " /* ; ' */ ", "/*/* \" */ $$ */", " -- '; /*\n", "\r\n", "\f", " --\r",
};

static void put(struct buffer *out, struct bytes word, struct choices *choices)
{
    bool bare = isalpha((unsigned char)word.data[0]) && memchr(word.data, '\'', word.size) == NULL;
    bool upper = pick(choices->surface, 2);
    char *copy = buffer_extend(out, word.size);
    for (size_t i = 0; i < word.size; i++)
        copy[i] = (char)(!bare ? word.data[i] : (upper ? toupper : tolower)((unsigned char)word.data[i]));
    buffer_printf(out, "%s", PICK(choices->surface, gaps));
}

static struct bytes alternative(const char *rule, size_t index)
{
    for (; index > 0; index--)
        rule = strchr(rule, '|') + 1;
    return (struct bytes){rule, strcspn(rule, "|")};
}

static void expand(struct buffer *out, char name, struct choices *choices, int depth);

/* Every item has the same shape. Only lists of plain values and rows vary in length. */
static void expand_list(struct buffer *out, char name, struct choices *choices, int depth)
{
    unsigned shape = *choices->shape;
    for (size_t left = 1 + pick(choices->surface, 3); left > 0; left--) {
        *choices->shape = shape;
        expand(out, name, choices, depth);
        if (left > 1)
            put(out, bytes_of(","), choices);
    }
}

static void expand(struct buffer *out, char name, struct choices *choices, int depth)
{
    if (name == 's' || name == 'v') {
        bool string = name == 's' || pick(choices->surface, 2);
        put(out, bytes_of(string ? PICK(choices->surface, strings) : PICK(choices->surface, other_values)),
            choices);
        return;
    }
    const char *rule = rules[(int)name];
    size_t count = 1;
    for (const char *c = rule; *c != '\0'; c++)
        count += *c == '|';
    struct bytes rest = alternative(rule, depth > MAX_DEPTH && name != 'n' ? 0 : pick(choices->shape, count));
    while (rest.size > 0) {
        struct bytes word = bytes_first(rest, strcspn(rest.data, " "));
        if (word.data[0] == '@')
            expand(out, word.data[1], choices, depth + 1);
        else if (word.data[0] == '*' && word.size == 2)
            expand_list(out, word.data[1], choices, depth + 1);
        else
            put(out, word, choices);
        rest = bytes_after(rest, word.size + (word.size < rest.size));
    }
}

void generate_statements(struct buffer *out, struct choices choices)
{
    for (size_t left = 1 + pick(choices.shape, 6) / 2 * pick(choices.shape, 2); left > 0; left--) {
        expand(out, 'S', &choices, (int)pick(choices.shape, MAX_DEPTH - 1));
        for (size_t semicolons = pick(choices.shape, 2) + (left > 1); semicolons > 0; semicolons--)
            put(out, bytes_of(";"), &choices);
    }
}

static void jumble(struct buffer *out, struct choices *choices, int depth)
{
    static const char *const words[] = {
        "select",
        "insert into",
        "into",
        "update",
        "set",
        "delete from",
        "from",
        "for",
        "only",
        "values",
        "default",
        "as",
        "do",
        "then",
        "risky",
        "a",
        ".",
        "::",
        "-",
        "=",
        ";",
        ")",
        "(",
        "with hold",
        "copy",
        "to stdout",
        "declare",
        "explain",
        "nextval",
        "show",
        "set_config",
        "current_setting",
        "create temp table",
        "local",
        "prepare transaction",
        "merge into",
        "text",
        "\"risky\"",
    };
    static const char *const values[] = {
        "1",        "-1", "$1", "true", "false", "null", "'a.b'", "'timezone'", "'transaction_read_only'",
        "E'\\x61'",
    };
    for (size_t left = 1 + pick(choices->shape, 4); left > 0; left--) {
        size_t kind = pick(choices->shape, depth < 3 ? 6 : 4);
        if (kind < 4) {
            put(out, bytes_of(kind == 0 ? PICK(choices->surface, values) : PICK(choices->shape, words)),
                choices);
            continue;
        }
        unsigned shape = *choices->shape;
        put(out, bytes_of(kind == 4 ? "(" : ","), choices);
        for (size_t items = 1 + pick(choices->surface, 2); items > 0; items--) {
            *choices->shape = shape;
            put(out, bytes_of(pick(choices->shape, 2) ? PICK(choices->surface, values) : " "), choices);
            if (pick(choices->shape, 3) > 0)
                jumble(out, choices, depth + 1);
            put(out, bytes_of(items > 1 || kind == 5 ? "," : ")"), choices);
        }
    }
}

void generate_jumble(struct buffer *out, struct choices choices)
{
    static const char *const starts[] = {"select", "with",    "values", "update",
                                         "copy",   "declare", "set",    "create"};
    put(out, bytes_of(PICK(choices.shape, starts)), &choices);
    jumble(out, &choices, 0);
    jumble(out, &choices, 0);
}

void generate_fragments(struct buffer *out, unsigned seed)
{
    static const char *const fragments[] = {
        "'",  "'",  "''", "\"", "\\", "E'", "e", "U&'", "u", "&", "x'", "b",  "$", "$$", "$a$",      "$1",
        "--", "/*", "*/", "*",  "/",  "-",  "+", "=",   "<", "~", "\n", "\r", " ", " ",  " ",        ";",
        "1",  ".",  "..", "e5", ":",  "(",  ")", ",",   "a", "[", "\f", "?",  "!", ">",  "\xc3\xa9", "null",
    };
    for (size_t left = 1 + pick(&seed, 14); left > 0; left--)
        buffer_printf(out, "%s", PICK(&seed, fragments));
}
