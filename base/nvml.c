#include "base/nvml.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/dl.h"

static struct nvml {
    nvml_init *init;
    nvml_error_string *error_string;
    nvml_device_by_uuid *device_by_uuid;
    nvml_lister *listers[3];
    nvml_use_reader *read_use;
    nvml_uuid_reader *read_uuid;
    nvml_gpu_counter *count_gpus;
    nvml_gpu_by_index *gpu_by_index;
    nvml_instance_counter *count_instances;
    nvml_instance_by_index *instance_by_index;
} nvml;

/* Loads and initialises NVML only once, because that can take a second and callers poll. */
static int start(struct reason *why)
{
    static const char *const names[] = { "libnvidia-ml.so.1", NULL };
    static const struct dl_function functions[] = {
        { "nvmlInit_v2", offsetof(struct nvml, init), false },
        { "nvmlErrorString", offsetof(struct nvml, error_string), false },
        { "nvmlDeviceGetHandleByUUID", offsetof(struct nvml, device_by_uuid), false },
        { "nvmlDeviceGetComputeRunningProcesses_v3", offsetof(struct nvml, listers[0]), false },
        { "nvmlDeviceGetGraphicsRunningProcesses_v3", offsetof(struct nvml, listers[1]), true },
        { "nvmlDeviceGetMPSComputeRunningProcesses_v3", offsetof(struct nvml, listers[2]), true },
        { "nvmlDeviceGetProcessUtilization", offsetof(struct nvml, read_use), true },
        { "nvmlDeviceGetUUID", offsetof(struct nvml, read_uuid), true },
        { "nvmlDeviceGetCount_v2", offsetof(struct nvml, count_gpus), true },
        { "nvmlDeviceGetHandleByIndex_v2", offsetof(struct nvml, gpu_by_index), true },
        { "nvmlDeviceGetMaxMigDeviceCount", offsetof(struct nvml, count_instances), true },
        { "nvmlDeviceGetMigDeviceHandleByIndex", offsetof(struct nvml, instance_by_index), true },
    };
    static bool started;
    int r;

    if (started)
        return 0;
    r = dl_load(names, functions, ARRAY_SIZE(functions), &nvml, why);
    if (r < 0)
        return r;
    r = nvml.init();
    if (r != NVML_SUCCESS)
        return fail(why, -EIO, "NVML does not start: %s", nvml.error_string(r));
    started = true;
    return 0;
}

/* Lists the GPU's instances, or else the GPU itself. A slot for an instance may be empty. */
static size_t list_units_of(unsigned gpu_index, struct nvml_unit *units, size_t most)
{
    struct nvml_unit unit = { .gpu_index = gpu_index };
    struct nvml_device *gpu, *instance;
    unsigned slots = 0;
    size_t count = 0;

    if (nvml.gpu_by_index(gpu_index, &gpu) != NVML_SUCCESS ||
        nvml.read_uuid(gpu, unit.gpu_uuid, sizeof(unit.gpu_uuid)) != NVML_SUCCESS)
        return 0;
    memcpy(unit.uuid, unit.gpu_uuid, sizeof(unit.uuid));
    units[0] = unit;
    unit.is_instance = true;
    nvml.count_instances(gpu, &slots);
    for (unsigned slot = 0; slot < slots && count < most; slot++)
        if (nvml.instance_by_index(gpu, slot, &instance) == NVML_SUCCESS &&
            nvml.read_uuid(instance, unit.uuid, sizeof(unit.uuid)) == NVML_SUCCESS)
            units[count++] = unit;
    return MAX(count, 1);
}

/* An NVML that has the call for instances has all the others, which are older. */
size_t nvml_list_units(struct nvml_unit *units, size_t most)
{
    unsigned gpus = 0;
    size_t count = 0;

    if (start(&(struct reason){ "" }) == 0 && nvml.instance_by_index)
        nvml.count_gpus(&gpus);
    for (unsigned gpu = 0; gpu < gpus && count < most; gpu++)
        count += list_units_of(gpu, units + count, most - count);
    return count;
}

/* CUDA reports a MIG instance's UUID with the prefix "GPU", so the prefix "MIG" is tried too. */
static int find_device(const char *uuid, struct nvml_device **handle, struct reason *why)
{
    char instance[96];
    int r = start(why);

    if (r < 0)
        return r;
    r = nvml.device_by_uuid(uuid, handle);
    snprintf(instance, sizeof(instance), "MIG%s", strchrnul(uuid, '-'));
    if (r == NVML_SUCCESS || nvml.device_by_uuid(instance, handle) == NVML_SUCCESS)
        return 0;
    return fail(why, -ENODEV, "NVML does not offer %s: %s", uuid, nvml.error_string(r));
}

/* The caller frees *list, even after a failure. */
static int fetch(nvml_lister *lister, struct nvml_device *handle, struct nvml_process **list,
                 unsigned *count, struct reason *why)
{
    int r = NVML_ERROR_INSUFFICIENT_SIZE;

    for (int tries = 0; r == NVML_ERROR_INSUFFICIENT_SIZE && tries < 4; tries++) {
        *count = 2 * *count + 64; /* leave room for processes that have started meanwhile */
        free(*list);
        *list = calloc(*count, sizeof(**list));
        if (!*list)
            return fail_no_memory(why);
        r = lister(handle, count, *list);
    }
    if (r == NVML_SUCCESS)
        return 0;
    return fail(why, r == NVML_ERROR_NOT_SUPPORTED ? -ENOTSUP : -EIO, "NVML lists no processes: %s",
                nvml.error_string(r));
}

static int visit_listed(nvml_lister *lister, struct nvml_device *handle, nvml_visitor *visit,
                        void *context, struct reason *why)
{
    struct nvml_process *list = NULL;
    unsigned count = 0;
    int r = fetch(lister, handle, &list, &count, why);

    for (unsigned i = 0; r == 0 && i < count; i++)
        r = visit(context, &list[i], why);
    free(list);
    return r;
}

int nvml_list_processes(const char *uuid, nvml_visitor *visit, void *context, struct reason *why)
{
    struct nvml_device *handle;
    int r = find_device(uuid, &handle, why);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(nvml.listers) && nvml.listers[i]; i++) {
        struct reason cause;

        r = visit_listed(nvml.listers[i], handle, visit, context, &cause);
        if (r == -ENOTSUP && i > 0) /* a device without graphics, or without MPS */
            r = 0;
        if (r < 0)
            *why = cause;
    }
    return r;
}

int nvml_read_use(const char *uuid, int64_t window_ns, struct nvml_use *uses, unsigned *count,
                  struct reason *why)
{
    struct nvml_device *handle;
    struct timespec now;
    int r = find_device(uuid, &handle, why);

    if (r != 0)
        return r;
    clock_gettime(CLOCK_REALTIME, &now);
    r = nvml.read_use ? nvml.read_use(handle, uses, count,
                                      (uint64_t)(now.tv_sec * SEC + now.tv_nsec - window_ns) / USEC)
                      : NVML_ERROR_NOT_SUPPORTED;
    if (r == NVML_ERROR_NOT_FOUND) /* no process ran during the window */
        *count = 0;
    else if (r != NVML_SUCCESS)
        return fail(why, -EIO, "NVML gives no use by process: %s", nvml.error_string(r));
    return 0;
}
