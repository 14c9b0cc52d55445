/* The steps of starting. */
#include <stddef.h>
