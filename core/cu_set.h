/* A set of compute units. A zeroed struct is the empty set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/reason.h"

enum {
    CU_MAX = 1024,
    CU_WORDS = CU_MAX / 64,
};

struct cu_set {
    uint64_t words[CU_WORDS];
};

static inline bool cu_set_has(const struct cu_set *set, unsigned cu)
{
    return set->words[cu / 64] >> (cu % 64) & 1;
}

static inline void cu_set_add(struct cu_set *set, unsigned cu)
{
    set->words[cu / 64] |= UINT64_C(1) << (cu % 64);
}

struct cu_set cu_set_range(unsigned first, unsigned count);
unsigned cu_set_count(const struct cu_set *set);
bool cu_set_equal(const struct cu_set *a, const struct cu_set *b);
bool cu_set_intersects(const struct cu_set *a, const struct cu_set *b);
void cu_set_join(struct cu_set *set, const struct cu_set *other);
void cu_set_subtract(struct cu_set *set, const struct cu_set *other);

/* The lowest member that is at least from, or CU_MAX. */
unsigned cu_set_next(const struct cu_set *set, unsigned from);

/* NOLINTBEGIN(bugprone-macro-parentheses): cu declares a variable. */
#define cu_set_for_each(cu, set)                                                                   \
    for (unsigned cu = cu_set_next(set, 0); cu < CU_MAX; cu = cu_set_next(set, cu + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Reads a mask of any length, as messages carry it. Returns -ERANGE for a bit at or past CU_MAX. */
int cu_set_from_words(struct cu_set *set, const uint64_t *words, size_t count, struct reason *why);

/* The number of words that the set needs, without trailing zero words. */
size_t cu_set_word_count(const struct cu_set *set);

/* Text is a list of numbers and ranges, "0-7,16". A list too long for the buffer ends in "...". */
int cu_set_parse(struct cu_set *set, const char *text, struct reason *why);
const char *cu_set_format(const struct cu_set *set, char *buffer, size_t size);
