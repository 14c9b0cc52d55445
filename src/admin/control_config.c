/* Applying a configuration to the running process. */
#include <stddef.h>
