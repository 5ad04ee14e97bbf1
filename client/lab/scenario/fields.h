/*
 * Reads JSON as the HIP Plugin Framework does, which is laxer than base/json.h: the first of
 * repeated keys counts, an integer drops its fraction, and a JSON_DURATION is a number of seconds.
 */
#pragma once

#include "base/json.h"

int field_read(const cJSON *item, const struct json_field *field, struct reason *why);

/* For the config's own objects. A key that only starts with a known one is passed over. */
int fields_read(const cJSON *object, const struct json_field *fields, size_t count,
                struct reason *why);

/* For additional_info, where keys have any case and unknown ones pass. NULL is an empty object. */
int fields_read_info(const cJSON *object, const struct json_field *fields, size_t count,
                     struct reason *why);

/* A number, or an array of one to three. Absent dimensions are 1. */
int fields_read_shape(const cJSON *item, const char *key, int64_t shape[3], struct reason *why);
