/* Reads numbers and dates from other programs' files, in integers so that no digit is lost. */
#pragma once

#include "client/lab/import/input.h"

/* The largest value, chosen so that the sum or difference of two values fits an int64_t. */
#define NUMBER_MAX ((INT64_C(1) << 62) - 1)

struct number {
    int64_t value; /* multiplied by the unit, and rounded to the nearest integer */
    bool rounded;  /* the text has lost digits, as in a spreadsheet's 8.1097E+14 */
};

/* Reads "-12", "1.5" or "2e6". The unit is at most 10^15. Returns 0, -EINVAL or -ERANGE. */
int number_read(struct text_span text, int64_t unit, struct number *number);

/*
 * Like number_read(), but accepts the decimal comma and the thousands separators that spreadsheets
 * add. The row's delimiter, and whether the unit allows fractions, decide which is which. Returns
 * -EDOM if the text is still ambiguous.
 */
int number_read_cell(struct text_span text, int64_t unit, char delimiter, struct number *number);

/* Returns the last number in text such as "Agent 4" or "NVIDIA H100 (0)", or 0 if it has none. */
int64_t number_in_label(struct text_span text);

/*
 * Reads "2023-11-16 18:17:03.9799600" as nanoseconds since 1970. A 'T' may replace the space, and a
 * time zone may follow.
 */
int number_read_date(struct text_span text, int64_t *ns);
