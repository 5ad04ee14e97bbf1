#include "core/cu_set.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct cu_set cu_set_range(unsigned first, unsigned count)
{
    struct cu_set set = { 0 };

    for (unsigned cu = first; cu < first + count; cu++)
        cu_set_add(&set, cu);
    return set;
}

unsigned cu_set_count(const struct cu_set *set)
{
    unsigned count = 0;

#pragma GCC unroll 16
    for (size_t i = 0; i < CU_WORDS; i++)
        count += set->words[i] ? (unsigned)__builtin_popcountll(set->words[i]) : 0;
    return count;
}

bool cu_set_equal(const struct cu_set *a, const struct cu_set *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

bool cu_set_intersects(const struct cu_set *a, const struct cu_set *b)
{
    uint64_t common = 0;

    if (a->words[0] & b->words[0]) /* most sets are a whole device */
        return true;
#pragma GCC unroll 16 /* with no branches, this becomes a few vector instructions */
    for (size_t i = 0; i < CU_WORDS; i++)
        common |= a->words[i] & b->words[i];
    return common;
}

void cu_set_join(struct cu_set *set, const struct cu_set *other)
{
    for (size_t i = 0; i < CU_WORDS; i++)
        set->words[i] |= other->words[i];
}

void cu_set_subtract(struct cu_set *set, const struct cu_set *other)
{
    for (size_t i = 0; i < CU_WORDS; i++)
        set->words[i] &= ~other->words[i];
}

unsigned cu_set_next(const struct cu_set *set, unsigned from)
{
    for (; from < CU_MAX; from = (from / 64 + 1) * 64) {
        uint64_t rest = set->words[from / 64] >> (from % 64);

        if (rest)
            return from + (unsigned)__builtin_ctzll(rest);
    }
    return CU_MAX;
}

int cu_set_from_words(struct cu_set *set, const uint64_t *words, size_t count, struct reason *why)
{
    *set = (struct cu_set){ 0 };
    for (size_t i = 0; i < count; i++) {
        if (i < CU_WORDS)
            set->words[i] = words[i];
        else if (words[i])
            return fail(why, -ERANGE, "the CU mask names CU %zu, and no device has more than %d",
                        i * 64 + (size_t)__builtin_ctzll(words[i]), CU_MAX);
    }
    return 0;
}

size_t cu_set_word_count(const struct cu_set *set)
{
    size_t count = CU_WORDS;

    while (count > 0 && !set->words[count - 1])
        count--;
    return count;
}

/* Reads a number and the blanks around it. */
static bool take_number(const char **text, unsigned long *number)
{
    char *end;

    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    *number = strtoul(*text, &end, 10);
    *text = end + strspn(end, " ");
    return true;
}

int cu_set_parse(struct cu_set *set, const char *text, struct reason *why)
{
    *set = (struct cu_set){ 0 };
    if (!*text)
        return fail(why, -EINVAL, "the CU mask is empty");

    for (const char *at = text;; at++) {
        unsigned long first, last;

        if (!take_number(&at, &first))
            break;
        last = first;
        if (*at == '-' && (at++, !take_number(&at, &last) || last < first))
            break;
        if (last >= CU_MAX)
            return fail(why, -ERANGE, "the CU mask names CU %lu, and no device has more than %d",
                        last, CU_MAX);
        for (unsigned long cu = first; cu <= last; cu++)
            cu_set_add(set, (unsigned)cu);
        if (!*at)
            return 0;
        if (*at != ',')
            break;
    }
    return fail(why, -EINVAL, "\"%.64s\" is not a CU mask: write a list such as 0-7,16", text);
}

const char *cu_set_format(const struct cu_set *set, char *buffer, size_t size)
{
    size_t length = 0;

    buffer[0] = '\0';
    for (unsigned first = cu_set_next(set, 0), last; first < CU_MAX && length < size;
         first = cu_set_next(set, last + 1)) {
        for (last = first; last + 1 < CU_MAX && cu_set_has(set, last + 1);)
            last++;
        length +=
            (size_t)snprintf(buffer + length, size - length, "%s%u", length ? "," : "", first);
        if (last > first && length < size)
            length += (size_t)snprintf(buffer + length, size - length, "-%u", last);
    }
    if (length >= size && size >= sizeof("..."))
        memcpy(buffer + size - sizeof("..."), "...", sizeof("..."));
    return buffer;
}
