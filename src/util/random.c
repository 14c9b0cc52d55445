#include "util/random.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>

#include "util/log.h"

void random_bytes(void *out, size_t size)
{
    if (RAND_bytes(out, (int)size) != 1) {
        log_write(LEVEL_FATAL, "could not get random numbers");
        _Exit(EXIT_FAILURE);
    }
}

uint32_t random_u32(void)
{
    /* A call to OpenSSL costs the same for four bytes as for a few hundred. */
    static _Thread_local uint32_t batch[64];
    static _Thread_local size_t left;
    if (left == 0) {
        random_bytes(batch, sizeof batch);
        left = COUNT_OF(batch);
    }
    return batch[--left];
}
