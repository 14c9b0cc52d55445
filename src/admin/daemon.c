/* Running in the background. */
#include <stddef.h>
