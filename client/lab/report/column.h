/*
 * A column of numbers as one JSON string, which a browser reads far sooner than an array. It holds
 * the step from each number to the next, and after a step of 0 how many of those there are in a
 * row. Each is a base 64 VLQ, as in source maps: five bits a character, least first, the sixth
 * saying that more follow, and the sign in the lowest. page/load.js reads it.
 */
#pragma once

#include "base/json_writer.h"

struct column_writer {
    FILE *out;
    int64_t last;
    int64_t repeats; /* of it, not yet written */
};

struct column_writer column_begin(struct json_writer *json, const char *key);
void column_add(struct column_writer *column, int64_t value);
void column_end(struct column_writer *column);
