/* Prints aligned columns for a terminal. Control characters in a cell are replaced. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/reason.h"

struct column {
    const char *heading;
    bool right;        /* aligned to the right */
    bool optional;     /* left out if all of its cells are empty */
    int max_width;     /* a wider cell loses its middle; 0: no limit */
    const char *group; /* a heading above this one; adjacent columns may share it */
};

/* Initialise a table with TABLE_OF(), and then call table_add() for each cell, row by row. */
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

/* Like table_print(), but starts with a blank line, and prints nothing for an empty table. */
int table_print_section(struct table *table, FILE *out, struct reason *why);
