#pragma once

#include "sql/verdict.h"

/* Whether the text's first statement is a COMMIT or ROLLBACK that leaves no transaction open. */
bool sql_starts_by_ending(struct bytes text, struct sql_dialect dialect);
