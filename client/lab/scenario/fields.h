/*
 * Reads JSON as the HIP Plugin Framework does, which is laxer than base/json.h: the first of
 * repeated keys counts, an integer drops its fraction, and a JSON_DURATION is a number of seconds.
 */
#pragma once

#include "base/json.h"

int field_read(const cJSON *item, const struct json_field *field, struct reason *why);

/* Reads an object of the config itself. A key that merely starts with a known key is ignored. */
int fields_read(const cJSON *object, const struct json_field *fields, size_t count,
                struct reason *why);

/*
 * Reads additional_info, whose keys are case-insensitive. Unknown keys are ignored, and NULL counts
 * as an empty object.
 */
int fields_read_info(const cJSON *object, const struct json_field *fields, size_t count,
                     struct reason *why);

/* Reads a number, or an array of one to three numbers. Missing dimensions are 1. */
int fields_read_shape(const cJSON *item, const char *key, int64_t shape[3], struct reason *why);
