#pragma once

#include <stdbool.h>

#include "base/reason.h"
#include "proto/gpuarb.pb-c.h"

/* Prints what `evict` did. Fails unless every program's memory has moved. */
int evictions_print(const Gpuarb__Adjusted *result, bool as_json, struct reason *why);
