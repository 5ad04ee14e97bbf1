/* Finds and opens AMD GPUs, through whichever libamdhip64 the machine has. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/backend/hip/hip.h"
#include "daemon/backend/hip/host_memory.h"
#include "daemon/backend/presence.h"

#define DRIVER "/dev/kfd"

enum {
    /* ROCr's own hardware queue, and the queue that the null stream shares with the service stream
     */
    RUNTIME_QUEUES = 2,
    FEWEST_OWN_QUEUES = 2, /* what two masked streams need to run side by side */
};

struct hip_device hip_device;

/* HIP reads its settings once, when it starts. */
static int load_runtime(struct reason *why)
{
    /* One shared hardware queue for each priority, and no moving between them: see stream.c. */
    setenv("GPU_MAX_HW_QUEUES", "1", 1);
    setenv("DEBUG_HIP_DYNAMIC_QUEUES", "0", 1);
    /* HIP 7 would build its pools on virtual memory, even if the kernel driver has none. */
    setenv("DEBUG_HIP_MEM_POOL_VMHEAP", "0", 1);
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
    int r = hip_call(why, hipGetDeviceProperties, &device->properties, ordinal);

    if (r < 0)
        return r;
    device->ordinal = ordinal;
    device->traits = hip_traits_of(hip.version);
    device->chip = hip_chip_of(&device->properties);
    /* On RDNA4, which has four queues, priority queues would leave none for masked streams. */
    device->has_priority_queues =
        device->traits.honours_priority &&
        device->chip.queues >= RUNTIME_QUEUES + HIP_LEVELS + FEWEST_OWN_QUEUES;
    return 0;
}

static void describe(const struct hip_device *device, struct device_info *info)
{
    const struct hip_properties *properties = &device->properties;
    const unsigned overhead = RUNTIME_QUEUES + (device->has_priority_queues ? HIP_LEVELS : 0);
    struct reason cause;

    *info = (struct device_info){
        .cus = device->chip.cus,
        .priority_levels = device->has_priority_queues ? HIP_LEVELS : 1,
        .contexts_overlap = true,
        .calls_stall = true,
        .max_streams = MAX(device->chip.queues, overhead + FEWEST_OWN_QUEUES) - overhead,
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
    hip_uuid_format(hip.hipDeviceGetUuid, hip.hipDeviceGetPCIBusId, device->ordinal, info->uuid,
                    sizeof(info->uuid));
    snprintf(info->name, sizeof(info->name), "%.95s", properties->name);
    snprintf(info->runtime, sizeof(info->runtime), "HIP %d.%d.%d", hip.version / HIP_RELEASE(1, 0),
             hip.version % HIP_RELEASE(1, 0) / HIP_RELEASE(0, 1), hip.version % HIP_RELEASE(0, 1));
    snprintf(info->architecture, sizeof(info->architecture), "%.*s",
             (int)strcspn(properties->target, ":"), properties->target);
    if (hip_check_builtin(device, &cause) < 0)
        info->no_builtin_kernels = cause;
}

/*
 * A gated program brings its own HIP, as PyTorch's wheel does. So a GPU for which gpuarbd has no
 * HIP is described from the kernel driver's topology, and serves leases and the gate.
 */
static int describe_without_hip(struct device_info devices[DEVICES_MAX], const struct reason *cause)
{
    struct kfd_gpu gpus[KFD_GPUS_MAX];
    const size_t count = MIN(kfd_list_visible_gpus(gpus), DEVICES_MAX);

    for (size_t i = 0; i < count; i++) {
        struct device_info *info = &devices[i];

        *info = (struct device_info){
            .cus = hip_chip_in_topology(&gpus[i]).cus,
            .priority_levels = 1,
            .contexts_overlap = true,
            .memory_bytes = gpus[i].memory_bytes,
        };
        snprintf(info->uuid, sizeof(info->uuid), "%.31s", gpus[i].uuid);
        snprintf(info->name, sizeof(info->name), "AMD %.23s", gpus[i].architecture);
        snprintf(info->architecture, sizeof(info->architecture), "%.23s", gpus[i].architecture);
        reason_set(&info->cannot_host, "hosted jobs need a HIP that supports %s: %s",
                   gpus[i].architecture, cause->text);
    }
    return (int)count;
}

/* A partition is also known by rocminfo's name for it, unless other partitions share that name. */
static int add_aliases(struct device_info devices[], int count)
{
    struct kfd_gpu gpus[KFD_GPUS_MAX];
    const size_t gpu_count = kfd_list_gpus(gpus);

    for (int i = 0; i < count; i++) {
        const size_t length = strcspn(devices[i].uuid, ".");
        int sharers = 0;

        for (size_t other = 0; other < gpu_count; other++)
            sharers += strncmp(devices[i].uuid, gpus[other].uuid, length) == 0;
        if (sharers == 1)
            snprintf(devices[i].alias, sizeof(devices[i].alias), "%.*s", (int)length,
                     devices[i].uuid);
    }
    return count;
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

/* Such a container may still see the host's topology. */
static bool is_in_container_without_gpu(void)
{
    return !secure_getenv("GPUARB_KFD_TOPOLOGY") && access(DRIVER, F_OK) < 0;
}

static int probe(const struct backend_options *options, struct device_info devices[DEVICES_MAX],
                 struct reason *why)
{
    static const struct gpu_vendor amd = {
        0x1002, "amdgpu", DRIVER, { "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES" }
    };
    int count = 0, r = load_runtime(why);

    (void)options;
    /* This is the only call that every release answers in the same way if there is no GPU. */
    if (r < 0 || hip.hipGetDeviceCount(&count) != HIP_OK || count <= 0) {
        if (r == 0)
            explain_absence(why);
        count = is_in_container_without_gpu() ? 0 : describe_without_hip(devices, why);
        return count ? add_aliases(devices, count) : presence_check(&amd, r != -ENOENT, why);
    }

    count = MIN(count, DEVICES_MAX);
    for (int i = 0; i < count; i++) {
        struct hip_device device;

        devices[i] = (struct device_info){ 0 };
        if (examine(i, &device, &devices[i].failure) == 0)
            describe(&device, &devices[i]);
    }
    return add_aliases(devices, count);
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
