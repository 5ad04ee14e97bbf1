/* One adjustment as a JSON object. */
#pragma once

#include "base/json_writer.h"
#include "daemon/state/adjustment.h"

void adjustment_put_json(const struct adjustment *adjustment, struct json_writer *json);

/* Fills in a zeroed adjustment, apart from its link and its count of users. */
int adjustment_from_json(struct adjustment *adjustment, const cJSON *object, struct reason *why);
