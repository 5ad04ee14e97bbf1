/* The service thread makes the slow driver calls: it attaches and detaches memory and modules. */
#pragma once

#include "daemon/link/packed_plan.h"

int service_start(struct reason *why);

/* The runner calls these. The daemon detaches nothing that a job in the worker uses. */
int service_find_location(struct packed_place place, struct location *location, struct reason *why);
int service_find_kernel(uint64_t module, uint32_t index, const struct kernel **kernel,
                        struct reason *why);
