/* Adapts a scenario to the device that it runs on, and reports every change on standard error. */
#pragma once

#include "base/clock.h"
#include "client/lab/scenario/config.h"

#define FIT_TIME_NS (2 * SEC) /* how long --fit lets a run on the CPU last */

/*
 * Gives each entry its CUs. With rescale, the masks are assumed to be written for a device with as
 * many CUs as the longest mask has, and are scaled to this device. A mask that leaves no CU is
 * refused.
 */
int fit_masks(struct scenario_config *config, const struct gpuarb_device *device, bool rescale,
              struct reason *why);

/*
 * Lowers each max_time as needed, so that no iteration starts more than duration_ns after the last
 * release_time. `option` names the cause in the notice.
 */
void fit_time(struct scenario_config *config, int64_t duration_ns, const char *option);

/* Shrinks the built-in workloads, so that a CPU completes some iterations within duration_ns. */
void fit_work(struct scenario_config *config, int64_t duration_ns);

/* Whether the scenario's work would keep one CPU core busy for more than half a minute. */
bool fit_is_slow_on_cpu(const struct scenario_config *config);
