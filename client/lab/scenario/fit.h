/* Adapts a scenario to the device that it finds. Every change is told on standard error. */
#pragma once

#include "base/clock.h"
#include "client/lab/scenario/config.h"

#define FIT_TIME_NS (2 * SEC) /* how long --fit lets a run on the CPU last */

/*
 * Gives each entry its CUs. With rescale, the masks are taken to be for a device of as many CUs as
 * the longest spells out. Either way, one that leaves no CU is refused.
 */
int fit_masks(struct scenario_config *config, const struct gpuarb_device *device, bool rescale,
              struct reason *why);

/* Lowers each max_time, where that is needed to end the run so long after its last release. */
void fit_time(struct scenario_config *config, int64_t duration_ns, const char *option);

/* Shrinks the built-in workloads, so that a CPU does some iterations in that time. */
void fit_work(struct scenario_config *config, int64_t duration_ns);

/* Whether its work, as it stands, would keep a core busy for over half a minute. */
bool fit_is_slow_on_cpu(const struct scenario_config *config);
