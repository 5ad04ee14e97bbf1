/* Reads the cells of a CSV table's current row, in the number format of each column. */
#pragma once

#include "client/lab/import/header.h"
#include "client/lab/import/number.h"

#define ROUNDED "its timestamps were rounded away, as spreadsheets do"

struct csv_table {
    struct csv_header header;
    struct number_format formats[FIELDS];

    /* The caller adds up the durations that it keeps, so that their rounding can be judged. */
    double work_ns;
    uint64_t work_count;
    int64_t resolution_ns; /* of the coarsest column of times in the tables that have ended */

    struct csv_row row;
};

/* If the row is a header, ends the previous table and returns 1. Returns 0 for any other row. */
int table_begin(struct csv_table *table, char delimiter, struct reason *why);

/* Fails if a column's number format is still in doubt, or if the durations are too coarse. */
int table_end(struct csv_table *table, struct reason *why);

/* Returns an empty span if the table has no such column. */
struct text_span table_cell(const struct csv_table *table, enum csv_field field);
bool table_is_blank(const struct csv_table *table, enum csv_field field);

int table_read_number(struct csv_table *table, enum csv_field field, int64_t *value,
                      struct reason *why);

/* Leaves *value unchanged if the cell is blank. */
int table_read_optional(struct csv_table *table, enum csv_field field, int64_t *value,
                        struct reason *why);

static inline enum csv_field table_duration_field(const struct csv_table *table)
{
    return table->header.columns[FIELD_END].present ? FIELD_END : FIELD_DURATION;
}
