/* Talking to the service manager. */
#include <stddef.h>
