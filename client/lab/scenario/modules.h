/* Loads the kernels of the built-in workloads, compiled for the run's device. */
#pragma once

#include "client/lab/scenario/instance.h"

/* The CPU back end has the kernels built in, so there *module becomes the built-in module. */
int scenario_module_load(const struct instance *instance, bool huge, gpuarb_module *module,
                         struct reason *why);
