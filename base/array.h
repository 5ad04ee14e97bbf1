/* Arrays that grow by one item at a time, and need no separate record of their capacity. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/reason.h"

/*
 * Appends to an array whose capacity is its count rounded up to a power of two. `items` is the
 * address of the pointer to the array, which starts as NULL and is freed with free().
 */
static inline int array_append(void *items, size_t *count, const void *item, size_t size,
                               struct reason *why)
{
    char *array;

    memcpy((void *)&array, items, sizeof(array));
    if (!(*count & (*count - 1)))
        array = reallocarray(array, MAX(2 * *count, 1), size);
    if (!array)
        return fail_no_memory(why);
    memcpy(items, (void *)&array, sizeof(array));
    memcpy(array + (*count)++ * size, item, size);
    return 0;
}
