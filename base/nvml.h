/* Asks NVIDIA's management library, which is loaded at first use, what runs on a GPU. */
#pragma once

#include "base/nvml_abi.h"
#include "base/reason.h"

/* Calls visit for each process that has the GPU open, perhaps more than once, until it fails. */
typedef int nvml_visitor(void *context, const struct nvml_process *process, struct reason *why);
int nvml_list_processes(const char *uuid, nvml_visitor *visit, void *context, struct reason *why);

/* How busy each process kept the GPU over the last window_ns. *count is first the room for them. */
int nvml_read_use(const char *uuid, int64_t window_ns, struct nvml_use *uses, unsigned *count,
                  struct reason *why);
