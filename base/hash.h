/* Fast, non-cryptographic mixing, and a seeded generator built on it (splitmix64). */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_mix(uint64_t seed, uint64_t value)
{
    uint64_t x = (seed ^ value) + UINT64_C(0x9e3779b97f4a7c15);

    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

static inline uint64_t hash_bytes(uint64_t seed, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        memcpy(&word, (const char *)data + at, size - at < sizeof(word) ? size - at : sizeof(word));
        seed = hash_mix(seed, word);
    }
    return seed;
}

static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
    *state += UINT64_C(0x9e3779b97f4a7c15);
    return hash_mix(*state, 0) % limit;
}
