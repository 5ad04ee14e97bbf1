/* A module's kernels and their parameter lists, as its worker reported them. */
#pragma once

#include "daemon/link/link.h"

struct known_kernel {
    struct kernel kernel;
    uint32_t index; /* in the worker's module */
    struct parameter parameters[];
};

/* Starts zeroed. */
struct kernel_table {
    struct known_kernel **kernels;
    size_t count, capacity;
    size_t bytes; /* that the kernels take */
};

/* size is that of the whole packet. -EPROTO if it makes no sense. */
int kernel_table_add(struct kernel_table *table, const struct report *report, size_t size,
                     struct reason *why);

/* Call after the last add, before the first find. */
void kernel_table_sort(struct kernel_table *table);
int kernel_table_find(const struct kernel_table *table, const char *name,
                      const struct known_kernel **kernel, struct reason *why);
void kernel_table_clear(struct kernel_table *table);
