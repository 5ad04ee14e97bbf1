/* Checks on the terms that queues and jobs both may ask for. */
#pragma once

#include "daemon/server/device.h"
#include "daemon/server/transport.h"

int check_priority(const struct client *client, int32_t priority, struct reason *why);
int check_duration(const char *what, int64_t ns, int64_t most, struct reason *why);

/* A count is placed within *cus, and a mask replaces it. On 0, *why is a warning or empty. */
int choose_cus(const struct device *device, uint32_t count, const Gpuarb__CuMask *mask,
               struct cu_set *cus, struct reason *why);

#define DEADLINE_MAX_NS (365 * 86400 * SEC)
