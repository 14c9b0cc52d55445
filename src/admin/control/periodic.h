/* The control thread's regular work: statistics periods, and freeing what has gone unused. */
#pragma once

void periodic_start(void);
