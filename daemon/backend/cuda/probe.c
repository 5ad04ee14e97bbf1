/* Lists and describes the machine's NVIDIA GPUs. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/backend/cuda/internal.h"
#include "daemon/backend/presence.h"

enum {
    STUB_LIBRARY_ERROR = 34, /* from the libcuda that the toolkit ships only for linking */
};

int cuda_identify(CUdevice device, struct device_info *info, struct reason *why)
{
    struct cuda_uuid uuid;
    int r = cuda_call(why, cuDeviceGetUuid, &uuid, device);

    if (r < 0)
        return r;
    cuda_uuid_format(&uuid, info->uuid, sizeof(info->uuid));
    snprintf(info->architecture, sizeof(info->architecture), "sm_%u%u",
             cuda_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
             cuda_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    return cuda_call(why, cuDeviceGetName, info->name, sizeof(info->name) - 1, device);
}

/*
 * About what the device copies in 20 us. The memory bus moves data on both clock edges, and a copy
 * crosses the bus twice, so the two factors cancel.
 */
static uint64_t copy_piece_bytes(CUdevice device)
{
    uint64_t clock_khz = cuda_attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
    uint64_t bus_bytes = cuda_attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;

    return MAX(round_up(clock_khz * bus_bytes * 20 * USEC / MSEC, MIB), MIB);
}

static int describe(CUdevice device, struct device_info *info, struct reason *why)
{
    size_t memory_bytes;
    int r = cuda_call(why, cuDeviceTotalMem, &memory_bytes, device);

    if (r < 0) {
        cuda_identify(device, info, &(struct reason){ "" }); /* so that status can name the GPU */
        return r;
    }
    *info = (struct device_info){
        .cus.count = cuda_attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        .cus.granule = cuda_partition_granule(device),
        .masks_keep_priority = true,
        .has_time_slices = true,
        .calls_stall = true,
        .max_streams = MIN(cuda_hardware_queues() - 1, CUDA_STREAMS_MAX), /* less own_stream */
        .max_shared_bytes =
            cuda_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        .memory_bytes = memory_bytes,
        .memory_granule = cuda_memory_granule(device),
        .copy_piece_bytes = copy_piece_bytes(device),
    };
    info->context_bytes = info->cus.count * CUDA_CONTEXT_BYTES_PER_SM;
    for (unsigned axis = 0; axis < 3; axis++) {
        info->max_grid[axis] = cuda_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis);
        info->max_block[axis] = cuda_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis);
    }
    return cuda_identify(device, info, why);
}

/*
 * Only a context can tell the range of priorities. If the GPU is too full to create a context now,
 * the answer is two levels, which every GPU with stream priorities has.
 */
static unsigned count_priority_levels(CUdevice device)
{
    unsigned levels = 1 + cuda_attribute(device, CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED);
    CUcontext context;
    int lowest, highest;

    if (cuda.cuDevicePrimaryCtxRetain(&context, device) != CUDA_SUCCESS)
        return levels;
    if (cuda.cuCtxSetCurrent(context) == CUDA_SUCCESS &&
        cuda.cuCtxGetStreamPriorityRange(&lowest, &highest) == CUDA_SUCCESS)
        levels = (unsigned)(lowest - highest) + 1;
    cuda.cuCtxSetCurrent(NULL);
    cuda.cuDevicePrimaryCtxRelease(device);
    return levels;
}

/*
 * Decides whether a driver that cannot be used has GPUs. A driver of any version says so when it
 * has none, so every other answer shows a broken driver, even on a machine with no PCI bus.
 */
static int classify_failure(struct reason *why)
{
    static const struct gpu_vendor nvidia = {
        0x10de, "nvidia", "/dev/nvidiactl", { "CUDA_VISIBLE_DEVICES" }
    };
    CUresult result;
    int count = -1;

    if (!cuda.cuInit)
        return presence_check(&nvidia, false, why);
    result = cuda.cuInit(0);
    if (result == CUDA_SUCCESS && cuda.cuDeviceGetCount)
        result = cuda.cuDeviceGetCount(&count);
    if (result == CUDA_ERROR_NO_DEVICE || result == STUB_LIBRARY_ERROR ||
        (result == CUDA_SUCCESS && count == 0))
        return presence_check(&nvidia, result != STUB_LIBRARY_ERROR, why);
    return -EIO;
}

int cuda_probe(const struct backend_options *options, struct device_info devices[DEVICES_MAX],
               struct reason *why)
{
    int count;

    (void)options;
    if (cuda_start_driver(why) < 0 || cuda_call(why, cuDeviceGetCount, &count) < 0)
        return classify_failure(why);
    if (count == 0) {
        reason_set(why, "the NVIDIA driver has no GPU");
        return classify_failure(why);
    }
    count = MIN(count, DEVICES_MAX);

    for (int i = 0; i < count; i++) {
        struct reason *failure = &devices[i].failure;
        CUdevice device;

        devices[i] = (struct device_info){ 0 };
        if (cuda_call(failure, cuDeviceGet, &device, i) < 0 ||
            describe(device, &devices[i], failure) < 0)
            continue;

        /*
         * A context takes a third of a second to create, so consecutive GPUs of one model share the
         * answer.
         */
        if (i > 0 && devices[i - 1].priority_levels &&
            strcmp(devices[i].name, devices[i - 1].name) == 0)
            devices[i].priority_levels = devices[i - 1].priority_levels;
        else
            devices[i].priority_levels = count_priority_levels(device);
    }
    return count;
}
