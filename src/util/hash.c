#include "util/hash.h"

#include <xxhash.h>

#include "util/random.h"

static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
    random_bytes(&seed, sizeof seed);
}

uint64_t hash_bytes(const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

uint64_t hash_more(uint64_t previous, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, seed ^ previous);
}

uint64_t hash_with_seed(uint64_t own_seed, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, own_seed);
}

struct hash128 hash_bytes_128(const void *data, size_t size)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(data, size, seed);
    return (struct hash128){hash.low64, hash.high64};
}
