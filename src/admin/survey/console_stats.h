/* The console's own traffic, which SHOW STATS lists as a database's. For the control thread. */
#pragma once

#include "pool/stats.h"

void console_count_command(void);
struct stats console_stats(void);
/* Where the averages start. */
struct stats_mark console_stats_mark(void);
