/* Cryptographically strong random numbers, from any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void random_bytes(void *out, size_t size);
uint32_t random_u32(void);
