/*
 * Seeded property tests. A property's body runs once for each seed, and a failure names its seed.
 *
 *     GPUARB_TEST_SEED=N    starts from that seed
 *     GPUARB_TEST_SCALE=N   runs N times as many rounds
 */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/util.h"
#include "tests/test.h"

static struct {
    uint64_t seed, state;
    bool running;
} property;

static inline uint64_t below(uint64_t limit)
{
    if (limit == 0)
        fail_msg("there is nothing to choose from");
    return random_below(&property.state, limit);
}

/* Returns a number from low to high, both included. */
static inline int64_t between(int64_t low, int64_t high)
{
    return low + (int64_t)below((uint64_t)(high - low) + 1);
}

static inline bool one_in(size_t odds)
{
    return below(odds) == 0;
}

/* Returns a number from 1 to 2^bits - 1, with every bit length equally likely. */
static inline int64_t any_magnitude(unsigned bits)
{
    int64_t least = INT64_C(1) << below(bits);

    return between(least, 2 * least - 1);
}

static inline uint64_t number_from_environment(const char *name)
{
    const char *text = getenv(name);

    return text ? strtoull(text, NULL, 10) : 1;
}

static inline void run_property(void (*round)(void), uint64_t rounds)
{
    uint64_t first = number_from_environment("GPUARB_TEST_SEED");

    rounds *= MAX(number_from_environment("GPUARB_TEST_SCALE"), 1);
    property.running = true;
    for (property.seed = first; property.seed - first < rounds; property.seed++) {
        property.state = hash_mix(property.seed, 0);
        round();
    }
    property.running = false;
}

static inline int name_failed_seed(void **state __attribute__((unused)))
{
    if (property.running)
        print_error("To see it again, set GPUARB_TEST_SEED=%ju\n", (uintmax_t)property.seed);
    property.running = false;
    return 0;
}

#define PROPERTY(name, rounds)                                                                     \
    static void name##_round(void);                                                                \
    TEST(name)                                                                                     \
    {                                                                                              \
        run_property(name##_round, rounds);                                                        \
    }                                                                                              \
    static void name##_round(void)

#define property_test(name) cmocka_unit_test_teardown(name, name_failed_seed)
