/*
 * Strict reading of JSON objects, for files that people write. A table names an object's keys;
 * any other key, a repeated key, a wrong type or a value out of range is refused by name.
 */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/reason.h"

enum {
    JSON_DEPTH_MAX = 64
};

/* cJSON keeps numbers as doubles, which cannot tell larger integers apart. */
#define JSON_INTEGER_MAX ((INT64_C(1) << 53) - 1)

/*
 * Parses one value, which a byte order mark may precede. On an error *line is the line of the
 * text, from 1, where it went wrong. The caller frees *root with cJSON_Delete().
 */
int json_parse(const char *text, size_t size, cJSON **root, unsigned *line, struct reason *why);

enum json_type {
    JSON_BOOL,     /* bool */
    JSON_INTEGER,  /* int64_t */
    JSON_DURATION, /* int64_t nanoseconds, from text with a unit: "20ms" */
    JSON_BYTES,    /* int64_t, from a number or text with a unit: "256MiB" */
    JSON_STRING,   /* const char *, which points into the tree */
    JSON_CHOICE,   /* int: the index in choices */
    JSON_ARRAY,    /* const cJSON * */
    JSON_OBJECT,   /* const cJSON * */
    JSON_ANY,      /* const cJSON * */
};

struct json_field {
    const char *key;
    enum json_type type;
    void *value;      /* unchanged if the key is absent */
    int64_t min, max; /* for numbers; if both are 0, any value from 0 up is allowed */
    bool required;
    const char *const *choices; /* ends with NULL */
};

/* Reads one value, such as an element of an array. An error message names the field's key. */
int json_read_value(const cJSON *item, const struct json_field *field, struct reason *why);

/* Reads an object of at most 64 known keys. A "comment" key is allowed anywhere. */
int json_read_object(const cJSON *object, const struct json_field *fields, size_t count,
                     struct reason *why);

/* Like json_read_object(). After an error, *culprit is the member at fault, or the object. */
int json_read_object_blaming(const cJSON *object, const struct json_field *fields, size_t count,
                             const cJSON **culprit, struct reason *why);

/* Returns the line, from 1, on which the item starts. The text is what root was parsed from. */
unsigned json_line_of(const cJSON *item, const cJSON *root, const char *text, size_t size);
