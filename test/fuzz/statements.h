/* What holds for the verdict and the footprint of any text, under any catalog. */
#pragma once

#include "fuzz.h"
#include "sql/footprint.h"

/* Lines of five columns, which | separates. NULL if the catalog refuses one. */
struct sql_catalog *catalog_of_rows(struct bytes rows);
void check_statement(struct bytes text, struct sql_dialect dialect, const struct sql_catalog *catalog);
/* For texts that have one fingerprint, which is what verdicts are kept by. */
void check_judged_alike(struct bytes one, struct bytes other, struct sql_dialect dialect,
                        const struct sql_catalog *catalog);
