#include "tests/watch/nvml.h"

#include <string.h>

nvml_init nvmlInit_v2;
nvml_error_string nvmlErrorString;
nvml_device_by_uuid nvmlDeviceGetHandleByUUID;
nvml_lister nvmlDeviceGetComputeRunningProcesses_v3, nvmlDeviceGetGraphicsRunningProcesses_v3,
    nvmlDeviceGetMPSComputeRunningProcesses_v3;

struct nvml_double nvml_double;

int nvmlInit_v2(void)
{
    return nvml_double.init_result;
}

const char *nvmlErrorString(int result)
{
    return result == NVML_ERROR_NOT_FOUND ? "Not Found" : "Some Error";
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct nvml_device **device)
{
    *device = (struct nvml_device *)&nvml_double;
    return strcmp(uuid, nvml_double.uuid) == 0 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

static int list(const struct nvml_device *device, int which, unsigned *count,
                struct nvml_process *processes)
{
    const struct nvml_double *self = (const struct nvml_double *)device;
    unsigned room = *count;

    if (self->lists[which].result != NVML_SUCCESS)
        return self->lists[which].result;
    *count = self->lists[which].count;
    if (room < *count)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    memcpy(processes, self->lists[which].processes, *count * sizeof(*processes));
    return NVML_SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(struct nvml_device *device, unsigned *count,
                                            struct nvml_process *processes)
{
    return list(device, LIST_COMPUTE, count, processes);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(struct nvml_device *device, unsigned *count,
                                             struct nvml_process *processes)
{
    return list(device, LIST_GRAPHICS, count, processes);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v3(struct nvml_device *device, unsigned *count,
                                               struct nvml_process *processes)
{
    return list(device, LIST_MPS, count, processes);
}
