/*
 * Writes JSON to a stream as it goes, with 64-bit integers exact. Pass a NULL key for an element of
 * an array. The stream is not locked, so only one thread may write to it at a time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum json_layout {
    JSON_INDENTED, /* each value on a line of its own */
    JSON_SPACED,   /* on one line, with a space after each colon and comma */
    JSON_COMPACT,  /* on one line, without spaces */
};

/* Set out and any of the three options, and leave the rest zero. */
struct json_writer {
    FILE *out;
    enum json_layout layout;
    bool in_html;    /* escape '<', so that no string can end a script element */
    bool plain_utf8; /* write UTF-8 unescaped, and '?' for a control character or an invalid byte */

    int depth;
    bool after_value; /* the open object or array already has a member */
    bool line_break;  /* set by json_break_line() */
};

/* Starts a new line before the next value or closing bracket, in any layout. */
void json_break_line(struct json_writer *json);

/* Closing the outermost object or array also ends the line. */
void json_begin_object(struct json_writer *json, const char *key);
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json, const char *key);
void json_end_array(struct json_writer *json);

/* Writes the separator and the key of a value that the caller then writes to out. */
void json_begin_value(struct json_writer *json, const char *key);

void json_put_null(struct json_writer *json, const char *key);
void json_put_bool(struct json_writer *json, const char *key, bool value);
void json_put_integer(struct json_writer *json, const char *key, int64_t value);
void json_put_count(struct json_writer *json, const char *key, uint64_t value);
void json_put_real(struct json_writer *json, const char *key, double value);

/* Writes value / 10^decimals exactly: 1500 with 3 decimals is 1.500. At most 18 decimals. */
void json_put_decimal(struct json_writer *json, const char *key, int64_t value, int decimals);
void json_put_unsigned_decimal(struct json_writer *json, const char *key, uint64_t value,
                               int decimals);

/* Writes the value if it is present, and null otherwise. */
void json_put_optional(struct json_writer *json, const char *key, bool present, int64_t value);

/*
 * By default, every character but printable ASCII is escaped, and a byte that is not UTF-8 becomes
 * U+FFFD. A NULL text is written as null.
 */
void json_put_string(struct json_writer *json, const char *key, const char *text);
