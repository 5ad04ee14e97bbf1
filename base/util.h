/* Small macros that every layer uses. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b))) /* -1, 0 or 1, as qsort() needs */
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

static inline uint64_t divide_up(uint64_t value, uint64_t unit)
{
    return value / unit + (value % unit != 0);
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return divide_up(value, unit) * unit;
}

/* Returns value * numerator / denominator, truncated. The product may exceed 64 bits. */
static inline int64_t mul_div(int64_t value, int64_t numerator, int64_t denominator)
{
    return (int64_t)(__extension__(__int128) value * numerator / denominator);
}

/* Returns whether [offset, offset + length) lies within size bytes, without overflowing. */
static inline _Bool range_fits(uint64_t offset, uint64_t length, uint64_t size)
{
    return offset <= size && length <= size - offset;
}
