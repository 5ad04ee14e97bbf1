#include "client/status/processes/drivers.h"

#include <stdlib.h>

#include "base/nvml.h"

int gpu_processes_add(struct gpu_processes *processes, uint32_t device, uint32_t pid,
                      uint64_t memory_bytes, struct reason *why)
{
    struct gpu_process *list = processes->list;

    for (size_t i = 0; i < processes->count; i++)
        if (list[i].device == device && list[i].pid == pid)
            return 0;
    list = reallocarray(list, processes->count + 1, sizeof(*list));
    if (!list)
        return fail_no_memory(why);
    list[processes->count++] =
        (struct gpu_process){ .device = device, .pid = pid, .memory_bytes = memory_bytes };
    processes->list = list;
    return 0;
}

struct listing {
    struct gpu_processes *processes;
    uint32_t device;
};

static int add_process(void *context, const struct nvml_process *process, struct reason *why)
{
    const struct listing *listing = context;

    return gpu_processes_add(listing->processes, listing->device, process->pid, process->used_bytes,
                             why);
}

int gpu_processes_add_nvidia(struct gpu_processes *processes, const Gpuarb__Device *device,
                             struct reason *why)
{
    struct listing listing = { processes, device->index };

    return nvml_list_processes(device->uuid, add_process, &listing, why);
}
