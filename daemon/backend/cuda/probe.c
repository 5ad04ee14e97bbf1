/* Lists and describes the machine's NVIDIA GPUs. */
#include <stdio.h>
#include <unistd.h>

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
    int version = 0, r = cuda_call(why, cuDeviceTotalMem, &memory_bytes, device);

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
    cuda.cuDriverGetVersion(&version);
    snprintf(info->runtime, sizeof(info->runtime), "CUDA %d.%d", version / 1000,
             version % 1000 / 10);
    return cuda_identify(device, info, why);
}

/* Whether a context was refused only because of what else is using the GPU at the moment. */
static bool is_busy(CUdevice device, CUresult result)
{
    return result == CUDA_ERROR_OUT_OF_MEMORY ||
           (result == CUDA_ERROR_DEVICE_UNAVAILABLE && cuda_is_exclusive(device)) ||
           (result >= CUDA_ERROR_MPS_CONNECTION_FAILED &&
            result <= CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED);
}

/*
 * Only a context shows that the GPU works, and tells the range of priorities. A GPU that is too
 * busy for a context is served with two levels, which every GPU with stream priorities has.
 */
static void try_context(CUdevice device, struct device_info *info)
{
    CUcontext context;
    CUresult result = cuda.cuDevicePrimaryCtxRetain(&context, device);
    int lowest, highest;

    info->priority_levels =
        1 + cuda_attribute(device, CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED);
    if (result != CUDA_SUCCESS) {
        if (!is_busy(device, result))
            cuda_failure(result, "cannot create a context", &info->failure);
        return;
    }
    if (cuda.cuCtxSetCurrent(context) == CUDA_SUCCESS &&
        cuda.cuCtxGetStreamPriorityRange(&lowest, &highest) == CUDA_SUCCESS)
        info->priority_levels = (unsigned)(lowest - highest) + 1;
    cuda.cuCtxSetCurrent(NULL);
    cuda.cuDevicePrimaryCtxRelease(device);
}

void cuda_examine(int ordinal, struct device_info *info)
{
    CUdevice device;

    *info = (struct device_info){ 0 };
    if (cuda_call(&info->failure, cuDeviceGet, &device, ordinal) < 0 ||
        describe(device, info, &info->failure) < 0)
        return;
    try_context(device, info);
    cuda_check_hosting(&info->cannot_host);
}

/* Jetson and WSL2 have no GPU on a PCI bus, and reach theirs through other device files. */
static const char *control_node(void)
{
    if (access("/dev/nvmap", F_OK) == 0)
        return "/dev/nvmap";
    return access("/dev/dxg", F_OK) == 0 ? "/dev/dxg" : "/dev/nvidiactl";
}

/*
 * Decides whether a driver that cannot be used has GPUs. A driver of any version says so when it
 * has none, so every other answer shows a broken driver, even on a machine with no PCI bus.
 */
static int classify_failure(struct reason *why)
{
    const struct gpu_vendor nvidia = {
        0x10de, "nvidia", control_node(), { CUDA_VISIBILITY_VARIABLE }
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
    int count = cuda_probe_mig(devices, why);

    (void)options;
    if (count != 0)
        return count;
    if (cuda_start_driver(why) < 0 || cuda_call(why, cuDeviceGetCount, &count) < 0)
        return classify_failure(why);
    if (count == 0) {
        reason_set(why, "the NVIDIA driver has no GPU");
        return classify_failure(why);
    }
    count = MIN(count, DEVICES_MAX);
    for (int i = 0; i < count; i++)
        cuda_examine(i, &devices[i]);
    return count;
}
