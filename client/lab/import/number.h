/* Numbers and dates from other programs' files, read in integers so that no digit is lost. */
#pragma once

#include "client/lab/import/input.h"

/* So that the sum or the difference of two values fits. */
#define NUMBER_MAX ((INT64_C(1) << 62) - 1)

struct number {
    int64_t value; /* times the unit, to the nearest */
    bool rounded;  /* as a spreadsheet shows a long number: 8.1097E+14 */
};

/* "-12", "1.5", "2e6". The unit is at most 10^15. Returns 0, -EINVAL or -ERANGE. */
int number_read(struct text_span text, int64_t unit, struct number *number);

/*
 * The same, with the decimal comma and the thousands separators that spreadsheets add. They are
 * judged by the row's delimiter and by whether the unit can be divided; -EDOM if that leaves doubt.
 */
int number_read_cell(struct text_span text, int64_t unit, char delimiter, struct number *number);

/* The last run of digits, as in "Agent 4" and "NVIDIA H100 (0)"; 0 if there is none. */
int64_t number_in_label(struct text_span text);

/* "2023-11-16 18:17:03.9799600", with or without a T and a zone, in nanoseconds from 1970. */
int number_read_date(struct text_span text, int64_t *ns);
