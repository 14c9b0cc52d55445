#include "util/random.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>

#include "util/log.h"

static void generate(void *out, size_t size)
{
    if (RAND_bytes(out, (int)size) != 1) {
        log_write(LEVEL_FATAL, "could not get random numbers");
        _Exit(EXIT_FAILURE);
    }
}

void random_bytes(void *out, size_t size)
{
    /* A call to OpenSSL costs the same for four bytes as for a few hundred, and every login needs two. */
    static _Thread_local char batch[512];
    static _Thread_local size_t left;
    if (size > sizeof batch) {
        generate(out, size);
        return;
    }
    if (size > left) {
        generate(batch, sizeof batch);
        left = sizeof batch;
    }
    left -= size;
    memcpy(out, batch + left, size);
    explicit_bzero(batch + left, size);
}

uint32_t random_u32(void)
{
    uint32_t number;
    random_bytes(&number, sizeof number);
    return number;
}
