/* Asks NVML, NVIDIA's management library, about GPUs and what runs on them. NVML is loaded at first
 * use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/nvml_abi.h"
#include "base/reason.h"

/* A MIG instance, or a GPU that has no instances. */
struct nvml_unit {
    char uuid[NVML_UUID_BYTES]; /* it begins with "MIG-" or "GPU-" */
    char gpu_uuid[NVML_UUID_BYTES];
    unsigned gpu_index;
    bool is_instance;
};

/* Lists up to `most` units in nvidia-smi's order. Returns how many, which is 0 without NVML. */
size_t nvml_list_units(struct nvml_unit *units, size_t most);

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
