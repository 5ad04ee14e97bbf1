/* The CUDA back end: finding and opening NVIDIA GPUs, through the driver API. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/timeslice.h"
#include "daemon/backend/cuda/internal.h"
#include "daemon/backend/presence.h"

struct cuda_device cuda_device;

unsigned cuda_attribute(CUdevice device, unsigned attribute)
{
    int value;

    if (cuda.cuDeviceGetAttribute(&value, attribute, device) != CUDA_SUCCESS)
        return 0;
    return (unsigned)value;
}

#define QUEUES_VARIABLE "CUDA_DEVICE_MAX_CONNECTIONS"

enum {
    USUAL_QUEUES = 8,
    STUB_LIBRARY_ERROR = 34, /* from the libcuda that the toolkit ships only for linking */
};

/*
 * Streams that share a hardware queue wait for each other, whatever their priorities. But the
 * driver takes 0.6 s to report a fault in a context of 8 queues, and 3 s or more with 32.
 */
static unsigned hardware_queues(void)
{
    const char *text = getenv(QUEUES_VARIABLE);
    long asked = text ? strtol(text, NULL, 10) : 0;

    return asked >= 32 ? 32 : asked >= 16 ? 16 : USUAL_QUEUES;
}

static int start_driver(struct reason *why)
{
    char queues[16];

    /* The driver reads these once. Lazy loading would stall the context at a first launch. */
    snprintf(queues, sizeof(queues), "%u", hardware_queues());
    if (setenv(QUEUES_VARIABLE, queues, 1) < 0 || setenv("CUDA_MODULE_LOADING", "EAGER", 1) < 0)
        return fail_errno(why, "setenv");
    return cuda_load(why);
}

static int identify(CUdevice device, struct device_info *info, struct reason *why)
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
        identify(device, info, &(struct reason){ "" }); /* so that status can name the GPU */
        return r;
    }
    *info = (struct device_info){
        .cus.count = cuda_attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        .cus.granule = cuda_partition_granule(device),
        .masks_keep_priority = true,
        .has_time_slices = true,
        .calls_stall = true,
        .max_streams = MIN(hardware_queues() - 1, CUDA_STREAMS_MAX), /* less own_stream */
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
    return identify(device, info, why);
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

static int probe(const struct backend_options *options, struct device_info devices[DEVICES_MAX],
                 struct reason *why)
{
    int count;

    (void)options;
    if (start_driver(why) < 0 || cuda_call(why, cuDeviceGetCount, &count) < 0)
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

static int enter_thread(struct reason *why)
{
    return cuda_call(why, cuCtxSetCurrent, cuda_device.context);
}

static int open_context(unsigned index, struct reason *why)
{
    struct cuda_device *device = &cuda_device;
    int highest_priority;
    int r = cuda_call(why, cuDeviceGet, &device->id, (int)index);

    if (r == 0)
        r = cuda_call(why, cuDevicePrimaryCtxRetain, &device->context, device->id);
    if (r == 0)
        r = enter_thread(why);
    if (r == 0)
        r = cuda_call(why, cuCtxGetStreamPriorityRange, &device->lowest_priority,
                      &highest_priority);
    if (r == 0)
        r = cuda_call(why, cuStreamCreateWithPriority, &device->own_stream, CU_STREAM_NON_BLOCKING,
                      device->lowest_priority);
    return r;
}

static int open_device(const struct backend_options *options, unsigned index,
                       void (*on_progress)(void), struct reason *why)
{
    int r = start_driver(why);

    (void)options;
    (void)on_progress;
    if (r == 0)
        r = open_context(index, why);
    if (r == 0)
        r = cuda_helpers_load(why);
    if (r == 0)
        r = cuda_partitions_open(why);
    if (r == 0)
        r = cuda_events_open(why);
    if (r == 0)
        r = cuda_graphs_open(why);
    return r;
}

static int set_time_slice(int64_t slice_ns, struct reason *why)
{
    struct device_info info;
    int r = identify(cuda_device.id, &info, why);

    if (r < 0)
        return r;
    if (cuda_attribute(cuda_device.id, CU_DEVICE_ATTRIBUTE_MPS_ENABLED))
        return fail(why, -ENOTSUP, NO_SLICE_UNDER_MPS);
    return timeslice_set(info.uuid, slice_ns, why);
}

/*
 * The compute engine writes a timing event's timestamp, so recording such an event makes the GPU
 * switch to this context. An event without timing would not.
 */
static void preload(void)
{
    static CUevent marker;
    struct reason unused;

    cuda_event_record(&marker, CU_EVENT_DEFAULT, cuda_device.own_stream, &unused);
}

const struct backend cuda_backend = {
    .name = "cuda",
    .probe = probe,
    .open = open_device,
    .enter_thread = enter_thread,
    .memory_create = cuda_memory_create,
    .memory_import = cuda_memory_import,
    .memory_release = cuda_memory_release,
    .host_pin = cuda_host_pin,
    .host_unpin = cuda_host_unpin,
    .module_load = cuda_module_load,
    .module_unload = cuda_module_unload,
    .set_time_slice = set_time_slice,
    .preload = preload,
    .stream_create = cuda_stream_create,
    .stream_destroy = cuda_stream_destroy,
    .submit = cuda_submit,
    .poll = cuda_poll,
    .graph_create = cuda_graph_create,
    .graph_update = cuda_graph_update,
    .graph_destroy = cuda_graph_destroy,
};
