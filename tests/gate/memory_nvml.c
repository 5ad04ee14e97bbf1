/*
 * A libnvidia-ml.so.1 that reports the memory of libcuda's double. As in a container, its pids are
 * not those that the processes know. With $NVML_SANDBOXED it lists them all together as process 1.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/nvml_abi.h"
#include "tests/gate/double_internal.h"

enum {
    PID_OFFSET = 5000000,
};

static unsigned gpu_of(const struct nvml_device *device)
{
    return (unsigned)(uintptr_t)device - 1;
}

int nvmlInit_v2(void)
{
    return NVML_SUCCESS;
}

const char *nvmlErrorString(int result)
{
    return "Some Error";
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct nvml_device **device)
{
    const char first_byte[] = { uuid[4], uuid[5], '\0' };

    *device = (struct nvml_device *)(strtoul(first_byte, NULL, 16) - FIRST_UUID_BYTE + 1);
    return NVML_SUCCESS;
}

/* With $DOUBLE_MIG there is one GPU, whose second and fourth slots hold the double's two devices.
 */
int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = getenv("DOUBLE_MIG") ? 1 : DOUBLE_GPUS;
    return NVML_SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nvml_device **gpu)
{
    *gpu = (struct nvml_device *)(uintptr_t)(1 + (getenv("DOUBLE_MIG") ? DOUBLE_GPUS : index));
    return NVML_SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(struct nvml_device *gpu, unsigned *most)
{
    *most = 7;
    return NVML_SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(struct nvml_device *gpu, unsigned slot,
                                        struct nvml_device **instance)
{
    *instance = (struct nvml_device *)(uintptr_t)(1 + slot / 2);
    return getenv("DOUBLE_MIG") && (slot == 1 || slot == 3) ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

int nvmlDeviceGetUUID(struct nvml_device *device, char *uuid, unsigned size)
{
    const unsigned two = (FIRST_UUID_BYTE + gpu_of(device)) * 0x101;

    snprintf(uuid, size, "%s-%04x%04x-%04x-%04x-%04x-%04x%04x%04x",
             getenv("DOUBLE_MIG") && gpu_of(device) < DOUBLE_GPUS ? "MIG" : "GPU", two, two, two,
             two, two, two, two, two);
    return NVML_SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(struct nvml_device *device, unsigned *count,
                                            struct nvml_process *processes)
{
    struct double_user users[64];

    *count = double_list_users(gpu_of(device), users, MIN(*count, ARRAY_SIZE(users)));
    for (unsigned i = 0; i < *count; i++)
        processes[i] = (struct nvml_process){ (unsigned)users[i].pid + PID_OFFSET,
                                              .used_bytes = users[i].bytes };
    if (getenv("NVML_SANDBOXED")) {
        *count = 1;
        *processes =
            (struct nvml_process){ 1, .used_bytes = double_usage((int)gpu_of(device)).all };
    }
    return NVML_SUCCESS;
}

int nvmlDeviceGetMemoryInfo(struct nvml_device *device, struct nvml_memory *memory)
{
    memory->total = double_gpu_bytes();
    memory->used = double_usage((int)gpu_of(device)).all;
    memory->free = memory->total - memory->used;
    return NVML_SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(struct nvml_device *device, struct nvml_memory_v2 *memory)
{
    struct nvml_memory plain;

    nvmlDeviceGetMemoryInfo(device, &plain);
    *memory =
        (struct nvml_memory_v2){ memory->version, plain.total + MIB, MIB, plain.free, plain.used };
    return NVML_SUCCESS;
}
