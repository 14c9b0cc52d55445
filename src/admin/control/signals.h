/* PgBouncer's signals. */
#pragma once

void signals_start(void);
