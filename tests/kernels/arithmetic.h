/* What the kernels of arithmetic.c share with the tests that launch them. */
#pragma once

#include <stdint.h>

enum function {
    FUNCTION_EXP,
    FUNCTION_LOG,
    FUNCTION_SQRT,
    FUNCTION_SIN,
    FUNCTION_COS,
    FUNCTION_TANH,
    FUNCTIONS,
};

/* Every thread of add_atomically adds to each member. */
struct sums {
    double wide;
    float narrow;
    uint32_t whole;
    uint64_t old_values; /* the sum of what the additions to `narrow` returned */
};
