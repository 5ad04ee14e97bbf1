/*
 * Encodes a column of numbers as one JSON string, which a browser parses much faster than an array.
 * page/load.js decodes it.
 *
 * The string holds the difference between each number and the previous number. A difference of 0 is
 * followed by a count of how many times the number repeats. Each value is a base 64 VLQ, as in
 * source maps: each character carries five bits, least significant first, and a sixth bit that says
 * whether more characters follow. The lowest bit of the value is its sign.
 */
#pragma once

#include "base/json_writer.h"

struct column_writer {
    FILE *out;
    int64_t last;
    int64_t repeats; /* repeats of `last` that are not yet written */
};

struct column_writer column_begin(struct json_writer *json, const char *key);
void column_add(struct column_writer *column, int64_t value);
void column_end(struct column_writer *column);
