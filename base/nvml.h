/* Asks NVML, NVIDIA's management library, what runs on a GPU. NVML is loaded at first use. */
#pragma once

#include "base/nvml_abi.h"
#include "base/reason.h"

/*
 * Calls visit for each process that has the GPU open, and stops if visit fails. A process may be
 * visited more than once.
 */
typedef int nvml_visitor(void *context, const struct nvml_process *process, struct reason *why);
int nvml_list_processes(const char *uuid, nvml_visitor *visit, void *context, struct reason *why);

/*
 * Reads each process's GPU utilisation over the last window_ns. *count is the capacity of uses on
 * entry, and the number of samples on return.
 */
int nvml_read_use(const char *uuid, int64_t window_ns, struct nvml_use *uses, unsigned *count,
                  struct reason *why);
