/* The CUDA back end: opening an NVIDIA GPU, through the driver API. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/timeslice.h"
#include "daemon/backend/cuda/internal.h"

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
};

/*
 * Streams that share a hardware queue wait for each other, whatever their priorities. But the
 * driver takes 0.6 s to report a fault in a context of 8 queues, and 3 s or more with 32.
 */
unsigned cuda_hardware_queues(void)
{
    const char *text = getenv(QUEUES_VARIABLE);
    long asked = text ? strtol(text, NULL, 10) : 0;

    return asked >= 32 ? 32 : asked >= 16 ? 16 : USUAL_QUEUES;
}

int cuda_start_driver(struct reason *why)
{
    char queues[16];

    /* The driver reads these once. Lazy loading would stall the context at a first launch. */
    snprintf(queues, sizeof(queues), "%u", cuda_hardware_queues());
    if (setenv(QUEUES_VARIABLE, queues, 1) < 0 || setenv("CUDA_MODULE_LOADING", "EAGER", 1) < 0)
        return fail_errno(why, "setenv");
    return cuda_load(why);
}

int cuda_see_only(const char *uuid, struct reason *why)
{
    return setenv(CUDA_VISIBILITY_VARIABLE, uuid, 1) < 0 ? fail_errno(why, "setenv") : 0;
}

bool cuda_is_exclusive(CUdevice device)
{
    return cuda_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) ==
           CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
}

/* The driver numbers its GPUs anew in each process, and leaves out any that have been lost. */
static int find_again(const struct device_info *wanted, struct reason *why)
{
    int count = 0, r = wanted->selected_by_alias ? cuda_see_only(wanted->alias, why) : 0;

    if (r == 0)
        r = cuda_start_driver(why);
    if (r == 0)
        r = cuda_call(why, cuDeviceGetCount, &count);
    if (r < 0)
        return r;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        struct device_info info;
        CUdevice device;

        if (cuda_call(why, cuDeviceGet, &device, ordinal) == 0 &&
            cuda_identify(device, &info, why) == 0 && strcmp(info.uuid, wanted->uuid) == 0)
            return ordinal;
    }
    return fail(why, -ENODEV, "the NVIDIA driver no longer lists %s", device_info_name(wanted));
}

static int retain_context(struct cuda_device *device, struct reason *why)
{
    CUresult result = cuda.cuDevicePrimaryCtxRetain(&device->context, device->id);

    if (result == CUDA_ERROR_DEVICE_UNAVAILABLE && cuda_is_exclusive(device->id))
        return fail(why, -EBUSY,
                    "the GPU is in exclusive-process mode, and another process has it; if that is "
                    "MPS, docs/reference/platforms.md says how workers can join it");
    return cuda_result(result, "cuDevicePrimaryCtxRetain", why);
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
        r = retain_context(device, why);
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
    int r = cuda_start_driver(why);

    (void)options;
    (void)on_progress;
    if (r == 0)
        r = cuda_check_hosting(why);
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
    int r = cuda_identify(cuda_device.id, &info, why);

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
    .probe = cuda_probe,
    .find_again = find_again,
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
