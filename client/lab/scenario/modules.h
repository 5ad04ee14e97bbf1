/* The workloads' kernels, as a module for the device. */
#pragma once

#include "client/lab/scenario/instance.h"

/* On the CPU back end they are built in, and *module is the built-in one. */
int scenario_module_load(const struct instance *instance, bool huge, gpuarb_module *module,
                         struct reason *why);
