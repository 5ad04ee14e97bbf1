#include "base/nvml.h"
#include "client/ctl/processes/drivers.h"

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
