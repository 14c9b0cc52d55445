/* A verdict as one line, which is how the tests state what they expect. */
#pragma once

#include "sql/verdict.h"

/* Like "writes sets_custom [a.b] $1 reset(x)", or "read". SQL_ANYTHING is "anything"; SQL_NEEDS_CATALOG,
 * SQL_TEXT_MATTERS and SQL_HAS_COMMANDS are left out. The caller frees it. */
char *describe_verdict(const struct sql_verdict *verdict);
