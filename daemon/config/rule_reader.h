/* Reads the configuration's "rules" and "limits". On an error, *culprit is the item at fault. */
#pragma once

#include "base/json.h"
#include "daemon/config/rule.h"

/* Overwrites the limits that the object names. The object may be NULL. */
int rule_limits_read(const cJSON *object, int64_t limits[QUOTA_COUNT], const cJSON **culprit,
                     struct reason *why);

/*
 * Each rule starts as a copy of rules->otherwise, and keeps pointers into the array. The array may
 * be NULL.
 */
int rules_read(const cJSON *array, struct rules *rules, const cJSON **culprit, struct reason *why);
