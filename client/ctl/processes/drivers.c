#include "client/ctl/processes/drivers.h"

#include <stdlib.h>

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
