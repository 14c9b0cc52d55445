/* Watching the serial numbers of zones. */
#include <stddef.h>
