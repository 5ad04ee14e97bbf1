/* Finds and opens AMD GPUs, through whichever libamdhip64 the machine has. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/backend/hip/hip.h"
#include "daemon/backend/hip/host_memory.h"
#include "daemon/backend/presence.h"

#define DRIVER "/dev/kfd"
#define TOPOLOGY "/sys/devices/virtual/kfd/kfd/topology/nodes"

struct hip_device hip_device;

/* HIP reads its settings once, when it starts. */
static int load_runtime(struct reason *why)
{
    /* One shared hardware queue for each priority, and no moving between them: see stream.c. */
    setenv("GPU_MAX_HW_QUEUES", "1", 1);
    setenv("DEBUG_HIP_DYNAMIC_QUEUES", "0", 1);
    /*
     * These keep their defaults, which decide what HIP counts as a CU on RDNA, and whether a launch
     * needs a flush.
     */
    unsetenv("GPU_ENABLE_WGP_MODE");
    unsetenv("AMD_DIRECT_DISPATCH");
    return hip_load(why);
}

static int examine(int ordinal, struct hip_device *device, struct reason *why)
{
    const char *topology = secure_getenv("GPUARB_KFD_TOPOLOGY");
    int r = hip_call(why, hipGetDeviceProperties, &device->properties, ordinal);

    if (r < 0)
        return r;
    device->ordinal = ordinal;
    device->traits = hip_traits_of(hip.version);
    device->chip = hip_chip_of(&device->properties, topology ? topology : TOPOLOGY);
    return 0;
}

static void describe(const struct hip_device *device, struct device_info *info)
{
    const struct hip_properties *properties = &device->properties;
    /*
     * Each worker also uses these hardware queues: ROCr's own queue, the queue that the null stream
     * shares with the service stream, and the queues of the priority streams.
     */
    const unsigned overhead = 2 + (device->traits.honours_priority ? HIP_LEVELS : 0);

    *info = (struct device_info){
        .cus = device->chip.cus,
        .priority_levels = device->traits.honours_priority ? HIP_LEVELS : 1,
        .contexts_overlap = true,
        .calls_stall = true,
        .max_streams = MAX(device->chip.queues, overhead + 4) - overhead,
        .stream_budget = device->chip.queues,
        .stream_overhead = overhead,
        .max_shared_bytes = (uint32_t)properties->shared_bytes,
        .memory_bytes = properties->memory_bytes,
        .context_bytes = HIP_CONTEXT_BYTES,
        .memory_granule = HIP_MEMORY_GRANULE,
        .copy_piece_bytes = 8 * MIB,
    };
    /* With either variable set, the runtime silently narrows or replaces masks. */
    if (getenv("ROC_GLOBAL_CU_MASK") || getenv("HSA_CU_MASK"))
        info->cus = (struct cu_layout){ .count = info->cus.count };
    for (int axis = 0; axis < 3; axis++) {
        info->max_grid[axis] = (uint32_t)properties->max_grid[axis];
        info->max_block[axis] = (uint32_t)properties->max_block[axis];
    }
    hip_uuid_format(hip.hipDeviceGetUuid, device->ordinal, properties, info->uuid,
                    sizeof(info->uuid));
    snprintf(info->name, sizeof(info->name), "%.95s", properties->name);
    snprintf(info->architecture, sizeof(info->architecture), "%.*s",
             (int)strcspn(properties->target, ":"), properties->target);
}

static void explain_absence(struct reason *why)
{
    if (access(DRIVER, R_OK | W_OK) == 0)
        reason_set(why, "it supports none, or $HIP_VISIBLE_DEVICES hides them");
    else if (errno == ENOENT)
        reason_set(why, DRIVER " is missing, so the amdgpu driver is not loaded or not visible");
    else
        reason_set(why,
                   DRIVER " cannot be opened (%s); join the group that owns it, usually render",
                   strerror(errno));
    reason_prefix(why, "HIP %d.%d finds no AMD GPU", hip.version / HIP_RELEASE(1, 0),
                  hip.version % HIP_RELEASE(1, 0) / HIP_RELEASE(0, 1));
}

static int probe(const struct backend_options *options, struct device_info devices[DEVICES_MAX],
                 struct reason *why)
{
    static const struct gpu_vendor amd = {
        0x1002, "amdgpu", DRIVER, { "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES" }
    };
    int count = 0, r = load_runtime(why);

    (void)options;
    if (r < 0)
        return presence_check(&amd, r != -ENOENT, why);
    /* This is the only call that every release answers in the same way if there is no GPU. */
    if (hip.hipGetDeviceCount(&count) != HIP_OK || count <= 0) {
        explain_absence(why);
        return presence_check(&amd, true, why);
    }

    count = MIN(count, DEVICES_MAX);
    for (int i = 0; i < count; i++) {
        struct hip_device device;

        devices[i] = (struct device_info){ 0 };
        if (examine(i, &device, &devices[i].failure) == 0)
            describe(&device, &devices[i]);
    }
    return count;
}

static int enter_thread(struct reason *why)
{
    return hip_call(why, hipSetDevice, hip_device.ordinal);
}

static int open_device(const struct backend_options *options, unsigned index,
                       void (*on_progress)(void), struct reason *why)
{
    int r = load_runtime(why);

    (void)options;
    (void)on_progress;
    if (r == 0)
        r = examine((int)index, &hip_device, why);
    if (r == 0)
        r = enter_thread(why);
    /* Without this flag, the service thread would spin whenever HIP makes it wait. */
    if (r == 0)
        r = hip_call(why, hipSetDeviceFlags, HIP_SCHEDULE_BLOCKING_SYNC);
    if (r == 0)
        r = hip_memory_open(why);
    if (r == 0)
        hip_host_memory_open();
    return r;
}

const struct backend hip_backend = {
    .name = "hip",
    .probe = probe,
    .open = open_device,
    .enter_thread = enter_thread,
    .memory_create = hip_memory_create,
    .memory_import = hip_memory_import,
    .memory_release = hip_memory_release,
    .host_pin = hip_host_pin,
    .host_unpin = hip_host_unpin,
    .module_load = hip_module_load,
    .module_unload = hip_module_unload,
    .stream_create = hip_stream_create,
    .stream_destroy = hip_stream_destroy,
    .submit = hip_submit,
    .poll = hip_poll,
};
