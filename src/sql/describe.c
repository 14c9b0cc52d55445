/* Verdicts in words. */
#include "sql/verdict.h"

const char *sql_verdict_name(uint32_t effects)
{
    const uint32_t state = SQL_SETS_NAMED | SQL_SETS_CUSTOM | SQL_SETS_ANY | SQL_ADVISORY_LOCKS |
                           SQL_TEMP_OBJECTS | SQL_HELD_CURSORS | SQL_LISTENS | SQL_UNLISTENS | SQL_RELEASES |
                           SQL_DYNAMIC | SQL_HAS_COMMANDS;
    if (effects & SQL_OPAQUE)
        return "opaque";
    if (effects & state)
        return "stateful";
    return sql_is_read(effects) ? "read" : "write";
}

void sql_describe_effects(struct buffer *out, uint32_t effects)
{
    static const struct {
        uint32_t effects;
        const char *words;
    } meanings[] = {
        {SQL_WRITES, "writes or locks"},
        {SQL_ADVANCES_SEQUENCE, "advances a sequence"},
        {SQL_READS_SEQUENCE, "reads lastval or currval"},
        {SQL_NOTIFIES, "notifies"},
        {SQL_SETS_NAMED | SQL_SETS_CUSTOM | SQL_SETS_ANY | SQL_SETS_LOCAL, "changes settings"},
        {SQL_ADVISORY_LOCKS, "takes advisory locks"},
        {SQL_TEMP_OBJECTS, "creates temporary objects"},
        {SQL_HELD_CURSORS, "declares held cursors"},
        {SQL_LISTENS | SQL_UNLISTENS, "concerns channels"},
        {SQL_RELEASES, "releases locks or cursors"},
        {SQL_DYNAMIC, "runs dynamic SQL"},
        {SQL_OPAQUE, "runs code that cannot be read"},
        {SQL_CHANGES_CATALOG, "changes the catalog"},
        {SQL_CONTROLS_TRANSACTION, "controls the transaction"},
        {SQL_BACKEND_BOUND, "depends on its backend"},
        {SQL_PRIMARY_ONLY, "needs the primary"},
        {SQL_HAS_COMMANDS, "resets settings or uses prepared statements by name"},
    };
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (effects & meanings[i].effects) {
            buffer_printf(out, "%s%s", separator, meanings[i].words);
            separator = ", ";
        }
    }
}
