/* Statements that end a transaction. */
#pragma once

#include "sql/verdict.h"

/* Whether the text's first statement is a COMMIT or ROLLBACK that leaves no transaction open. */
bool sql_starts_by_ending(struct bytes text, struct sql_dialect dialect);
/* Whether the text is just COMMIT or ROLLBACK, in any of their spellings. */
bool sql_only_ends_transaction(struct bytes text, struct sql_dialect dialect);
