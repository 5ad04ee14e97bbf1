/* A module's kernels and their parameter lists, as its worker reported them. */
#pragma once

#include "daemon/link/link.h"

struct known_kernel {
    struct kernel kernel;
    uint32_t index; /* the kernel's position in the module, as the worker knows it */
    struct parameter parameters[];
};

/* This struct starts zeroed. */
struct kernel_table {
    struct known_kernel **kernels;
    size_t count, capacity;
    size_t bytes; /* the memory that the entries take */
};

/* size includes the parameters and name after the report. Returns -EPROTO for an invalid report. */
int kernel_table_add(struct kernel_table *table, const struct report *report, size_t size,
                     struct reason *why);

/* Call this after the last kernel_table_add() and before the first kernel_table_find(). */
void kernel_table_sort(struct kernel_table *table);
int kernel_table_find(const struct kernel_table *table, const char *name,
                      const struct known_kernel **kernel, struct reason *why);
void kernel_table_clear(struct kernel_table *table);
