/* Aligned columns for a terminal. Whatever goes into a cell comes out as plain text. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/reason.h"

struct column {
    const char *heading;
    bool right;        /* aligned so */
    bool optional;     /* left out if all of its cells are empty */
    int max_width;     /* a wider cell loses its middle; 0: no limit */
    const char *group; /* a heading above this one, which neighbours may share */
};

/* struct table table = TABLE_OF(columns); then add cells, row after row. */
struct table {
    const struct column *columns;
    size_t column_count;
    char **cells;
    size_t cell_count;
    size_t capacity;
    bool out_of_memory;
};

#define TABLE_OF(array) { .columns = (array), .column_count = ARRAY_SIZE(array) }

PRINTF_LIKE(2, 3) void table_add(struct table *table, const char *format, ...);

/* Prints the table and frees its cells. An empty cell shows as "-". */
int table_print(struct table *table, FILE *out, struct reason *why);

/* The same after a blank line, or nothing at all if it has no rows. */
int table_print_section(struct table *table, FILE *out, struct reason *why);
