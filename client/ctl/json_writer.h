/* Writes indented JSON as it goes, with 64-bit integers exact. In an array, keys are NULL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Set out, and leave the rest zero. */
struct json_writer {
    FILE *out;
    bool in_html; /* optional: escapes '<', so that no string can end a script element */
    int depth;
    bool after_value;
};

void json_begin_object(struct json_writer *json, const char *key);
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json, const char *key);
void json_end_array(struct json_writer *json);

/* For a value that the caller writes to out. */
void json_begin_value(struct json_writer *json, const char *key);

void json_put_null(struct json_writer *json, const char *key);
void json_put_bool(struct json_writer *json, const char *key, bool value);
void json_put_integer(struct json_writer *json, const char *key, int64_t value);
void json_put_count(struct json_writer *json, const char *key, uint64_t value);
void json_put_real(struct json_writer *json, const char *key, double value);

/* The value where present, and otherwise null. */
void json_put_optional(struct json_writer *json, const char *key, bool present, int64_t value);

/* All but printable ASCII is escaped; bytes that are not UTF-8 become U+FFFD. NULL gives null. */
void json_put_string(struct json_writer *json, const char *key, const char *text);
