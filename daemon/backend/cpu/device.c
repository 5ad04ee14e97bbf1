/* The CPU back end: a device made of host threads and host memory, which really runs kernels. */
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/cpus.h"
#include "daemon/backend/cpu/cpu.h"

#define MEMORY_GRANULE (2 * MIB)

static unsigned count_cus(const struct backend_options *options)
{
    if (options->cpu_cus)
        return MIN(options->cpu_cus, CU_MAX);
    return CLAMP(usable_cpus(), 2, CU_MAX); /* one CU would leave nothing to mask */
}

static unsigned count_devices(const struct backend_options *options)
{
    return CLAMP(options->cpu_devices, 1, DEVICES_MAX);
}

/* Returns the memory of one device. By default the devices divide the RAM between them. */
static uint64_t count_memory(const struct backend_options *options)
{
    uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t limit = cgroup_memory_limit(OWN_CGROUPS);

    return options->cpu_memory_bytes ? options->cpu_memory_bytes
                                     : MIN(ram, limit) / count_devices(options);
}

static int cpu_probe(const struct backend_options *options, struct device_info devices[DEVICES_MAX],
                     struct reason *why)
{
    unsigned count = count_devices(options);
    struct utsname system;

    if (uname(&system) < 0)
        return fail_errno(why, "cannot name the CPU");
    for (unsigned i = 0; i < count; i++) {
        struct device_info *device = &devices[i];

        *device = (struct device_info){
            .name = "Host CPU",
            .cus = { .count = count_cus(options), .granule = 1 },
            .priority_levels = CPU_PRIORITY_LEVELS,
            .masks_keep_priority = true,
            .contexts_overlap = true,
            .runs_host_code = true,
            .max_streams = 32,
            /* NVIDIA's limits, so that a launch that is accepted here is accepted there. */
            .max_grid = { INT32_MAX, UINT16_MAX, UINT16_MAX },
            .max_block = { 1024, 1024, 64 },
            .max_shared_bytes = CPU_SHARED_BYTES,
            .memory_bytes = count_memory(options),
            .memory_granule = MEMORY_GRANULE,
            .copy_piece_bytes = 128 * KIB,
        };
        snprintf(device->uuid, sizeof(device->uuid), "CPU-00000000-0000-0000-0000-%012x", i);
        snprintf(device->architecture, sizeof(device->architecture), "%.31s", system.machine);
    }
    return (int)count;
}

static int cpu_open(const struct backend_options *options, unsigned index,
                    void (*on_progress)(void), struct reason *why)
{
    (void)index; /* the devices are all alike */
    cpu_memory_open(count_memory(options));
    return cpu_engines_open(count_cus(options), on_progress, why);
}

const struct backend cpu_backend = {
    .name = "cpu",
    .probe = cpu_probe,
    .open = cpu_open,
    .notifies = true,
    .memory_create = cpu_memory_create,
    .memory_import = cpu_memory_import,
    .memory_release = cpu_memory_release,
    .host_pin = cpu_host_pin,
    .host_unpin = cpu_host_unpin,
    .module_load = cpu_module_load,
    .module_unload = cpu_module_unload,
    .stream_create = cpu_stream_create,
    .stream_destroy = cpu_stream_destroy,
    .submit = cpu_submit,
    .poll = cpu_poll,
};
