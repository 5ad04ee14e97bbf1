/* Reads numbers and dates from other programs' files, in integers so that no digit is lost. */
#pragma once

#include "client/lab/import/input.h"

/* The largest value, chosen so that the sum or difference of two values fits an int64_t. */
#define NUMBER_MAX ((INT64_C(1) << 62) - 1)

struct number {
    int64_t value;      /* multiplied by the unit, and rounded to the nearest integer */
    int64_t resolution; /* what the last digit is worth, from 1 to the unit */
    bool rounded;       /* the text has lost digits, as in a spreadsheet's 8.1097E+14 */
};

/* Reads "-12", "1.5" or "2e6". The unit is at most 10^15. Returns 0, -EINVAL or -ERANGE. */
int number_read(struct text_span text, int64_t unit, struct number *number);

/* The number format of a column. Set the first two members, and leave the rest zero. */
struct number_format {
    int64_t unit;
    char delimiter; /* of the row */

    char decimal_mark;        /* 0 until a cell has a comma or a dot */
    struct span_text example; /* the cell that chose the mark, or that put it in doubt */
    bool proven;              /* a cell could be read only with this mark */
    bool in_doubt;            /* until a cell proves the mark, the values are only a guess */
    int64_t resolution;       /* the finest of any cell; 0 before the first cell */
};

/*
 * Like number_read(), but accepts the decimal comma and the thousands separators that spreadsheets
 * add. The first cell with a comma or a dot decides which is which for the whole column. Returns
 * -EDOM for a cell that contradicts that decision.
 */
int number_read_cell(struct text_span text, struct number_format *format, struct number *number);

/* Returns the last number in text such as "Agent 4" or "NVIDIA H100 (0)", or 0 if it has none. */
int64_t number_in_label(struct text_span text);

/*
 * Reads "2023-11-16 18:17:03.9799600" as nanoseconds since 1970. A 'T' may replace the space, and a
 * time zone may follow.
 */
int number_read_date(struct text_span text, int64_t *ns);
