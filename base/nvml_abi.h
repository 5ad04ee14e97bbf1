/* The part of NVML's ABI that gpuarb uses, with the layouts of NVIDIA's nvml.h. */
#pragma once

#include <stdint.h>

enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_NOT_SUPPORTED = 3,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_INSUFFICIENT_SIZE = 7,
};

enum {
    NVML_UUID_BYTES = 96,
};

struct nvml_device;

/* nvmlMemory_t and nvmlMemory_v2_t. */
struct nvml_memory {
    uint64_t total, free, used;
};

struct nvml_memory_v2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};

/* nvmlProcessInfo_v2_t, which the _v3 calls fill. */
struct nvml_process {
    unsigned pid;
    uint64_t used_bytes; /* UINT64_MAX if the driver does not know */
    unsigned gpu_instance, compute_instance;
};

/* nvmlProcessUtilizationSample_t. */
struct nvml_use {
    unsigned pid;
    unsigned long long at_us; /* on CLOCK_REALTIME */
    unsigned compute_percent, memory_percent, encoder_percent, decoder_percent;
};

typedef int nvml_init(void);
typedef const char *nvml_error_string(int result);
typedef int nvml_device_by_uuid(const char *uuid, struct nvml_device **device);
typedef int nvml_uuid_reader(struct nvml_device *device, char *uuid, unsigned size);
typedef int nvml_gpu_counter(unsigned *count);
typedef int nvml_gpu_by_index(unsigned index, struct nvml_device **gpu);
typedef int nvml_instance_counter(struct nvml_device *gpu, unsigned *most);
typedef int nvml_instance_by_index(struct nvml_device *gpu, unsigned index,
                                   struct nvml_device **instance);

/* *count is the capacity of the list on entry, and the number of items on return. */
typedef int nvml_lister(struct nvml_device *device, unsigned *count, struct nvml_process *list);
typedef int nvml_use_reader(struct nvml_device *device, struct nvml_use *list, unsigned *count,
                            unsigned long long since_us);
