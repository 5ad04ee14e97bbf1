#include "tests/watch/nvml.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

/* The driver samples a few times a second, so its newest figures are a little old. */
#define SAMPLE_AGE_NS (200 * MSEC)

nvml_init nvmlInit_v2;
nvml_error_string nvmlErrorString;
nvml_device_by_uuid nvmlDeviceGetHandleByUUID;
nvml_lister nvmlDeviceGetComputeRunningProcesses_v3, nvmlDeviceGetGraphicsRunningProcesses_v3,
    nvmlDeviceGetMPSComputeRunningProcesses_v3;
nvml_use_reader nvmlDeviceGetProcessUtilization;

struct nvml_double nvml_double;
static struct nvml_double *current = &nvml_double;

static struct nvml_double *map_file(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    void *mapped;

    if (fd < 0)
        abort();
    mapped = mmap(NULL, sizeof(*current), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    return mapped;
}

int nvmlInit_v2(void)
{
    const char *path = getenv(NVML_DOUBLE_VARIABLE);

    if (path && current == &nvml_double)
        current = map_file(path);
    return current->init_result;
}

const char *nvmlErrorString(int result)
{
    return result == NVML_ERROR_NOT_FOUND ? "Not Found" : "Some Error";
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct nvml_device **device)
{
    *device = (struct nvml_device *)current;
    return !current->uuid || strcmp(uuid, current->uuid) == 0 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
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

int nvmlDeviceGetProcessUtilization(struct nvml_device *device, struct nvml_use *samples,
                                    unsigned *count, unsigned long long since_us)
{
    struct nvml_double *self = (struct nvml_double *)device;
    unsigned long long sampled_us;
    unsigned room = *count;
    struct timespec now;

    self->use.reads++;
    if (self->use.result != NVML_SUCCESS)
        return self->use.result;
    clock_gettime(CLOCK_REALTIME, &now);
    sampled_us = (unsigned long long)(now.tv_sec * SEC + now.tv_nsec - SAMPLE_AGE_NS) / USEC;
    if (self->use.count == 0 || since_us >= sampled_us)
        return NVML_ERROR_NOT_FOUND;
    *count = self->use.count;
    if (!samples || room < *count)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) {
        samples[i] = self->use.samples[i];
        samples[i].at_us = sampled_us;
    }
    return NVML_SUCCESS;
}
