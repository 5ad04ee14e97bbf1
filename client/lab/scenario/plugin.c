/* Runs a user's plugin in this process, and holds a lease during each iteration. */
#include <dlfcn.h>
#include <gpuarb_plugin.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/ctl/checked.h"
#include "client/lab/scenario/instance.h"

struct plugin {
    PluginFunctions functions;
    DeviceInformation device;
    InitializationParameters parameters;
    char *info;
    void *self; /* what initialize returned */
    gpuarb_job lease;
    TimingInformation times;
};

static int check_functions(const PluginFunctions *functions, struct reason *why)
{
    const struct {
        const char *name;
        bool set;
    } slots[] = {
        { "initialize", functions->initialize }, { "copy_in", functions->copy_in },
        { "execute", functions->execute },       { "copy_out", functions->copy_out },
        { "cleanup", functions->cleanup },       { "get_name", functions->get_name },
    };

    for (size_t i = 0; i < ARRAY_SIZE(slots); i++)
        if (!slots[i].set)
            return fail(why, -ENOEXEC, "RegisterPlugin did not set %s", slots[i].name);
    return 0;
}

static int explain_unloaded(const char *path, struct reason *why)
{
    bool overlooked = !strchr(path, '/') && access(path, F_OK) == 0;

    return fail(why, -ENOEXEC, "\"filename\" is no built-in workload, and cannot be loaded: %s%s",
                dlerror(), overlooked ? "; for the file in this folder, start it with ./" : "");
}

/* The library is never unloaded, because a GPU runtime that it loaded would not survive that. */
static int load(struct instance *instance, const char **title, struct reason *why)
{
    struct plugin *plugin = instance->state = calloc(1, sizeof(*plugin));
    void *library = dlopen(instance->entry->filename, RTLD_NOW), *symbol;
    int (*register_plugin)(PluginFunctions *functions);
    int r;

    if (!plugin)
        return fail_no_memory(why);
    if (!library)
        return explain_unloaded(instance->entry->filename, why);
    symbol = dlsym(library, "RegisterPlugin");
    if (!symbol)
        return fail(why, -ENOEXEC, "%s exports no RegisterPlugin", instance->entry->filename);
    memcpy((void *)&register_plugin, (void *)&symbol, sizeof(register_plugin));
    if (!register_plugin(&plugin->functions))
        return fail(why, -EIO, "RegisterPlugin failed");
    r = check_functions(&plugin->functions, why);
    if (r < 0)
        return r;
    *title = plugin->functions.get_name();
    return *title ? 0 : fail(why, -EIO, "get_name returned NULL");
}

/* Converts an architecture's name to HIP's number for it: gfx906 is 906, and gfx90a is 910. */
static int number_of_chip(const char *architecture)
{
    long digits = strtol(architecture + strlen("gfx"), NULL, 16), number = 0;

    for (long weight = 1; digits > 0; digits /= 16, weight *= 10)
        number += digits % 16 * weight;
    return (int)number;
}

static void describe_device(const struct run_context *context, DeviceInformation *device)
{
    *device = (DeviceInformation){
        .compute_unit_count = (int)context->device.cus,
        .threads_per_compute_unit = context->threads_per_cu,
        .gpu_clocks_per_second = CLOCK_RATE,
        .warp_size = context->warp_size,
    };
    snprintf(device->device_name, sizeof(device->device_name), "%s", context->device.name);
    if (run_context_has_backend(context, "hip"))
        device->gcn_architecture = number_of_chip(context->device.architecture);
}

/* Bits beyond the device's last CU keep the values that the config gave them. */
static void describe_mask(const struct instance *instance, uint32_t *words)
{
    const struct scenario_entry *entry = instance->entry;
    struct cu_set on = mask_on(&entry->mask, MASK_BITS);

    for (unsigned cu = 0; cu < MASK_BITS; cu++)
        if (cu_set_has(cu < instance->context->device.cus ? &entry->cus : &on, cu))
            words[cu / 32] |= UINT32_C(1) << cu % 32;
}

/* The daemon cannot confine this process's context, so the mask goes only to the plugin. */
static int initialize(struct instance *instance, struct reason *why)
{
    const struct work *work = &instance->entry->work;
    struct plugin *plugin = instance->state;
    InitializationParameters *parameters = &plugin->parameters;
    int r = instance_open_queue(instance, GPUARB_LEASED, false, &instance->queue, why);

    if (r < 0)
        return r;
    describe_device(instance->context, &plugin->device);
    describe_mask(instance, parameters->compute_unit_mask);
    parameters->device_info = &plugin->device;
    parameters->device_id = (int)instance->context->config->device;
    for (size_t i = 0; i < 3; i++) {
        parameters->block_dim[i] = (int)work->threads[i];
        parameters->grid_dim[i] = (int)work->blocks[i];
    }
    plugin->info = parameters->additional_info = cJSON_PrintUnformatted(work->info);
    if (work->info && !plugin->info)
        return fail_no_memory(why);
    plugin->self = plugin->functions.initialize(parameters);
    return plugin->self ? 0 : fail(why, -EIO, "the plugin's initialize failed");
}

static int begin(struct instance *instance, struct reason *why)
{
    struct plugin *plugin = instance->state;
    const struct gpuarb_lease_options options =
        GPUARB_INIT(gpuarb_lease_options, .deadline_ns = instance_time_left(instance));

    return checked(gpuarb_lease_begin(instance->client, instance->queue, &options, GPUARB_FOREVER,
                                      &plugin->lease),
                   why);
}

static int perform(struct instance *instance, enum script_phase phase, struct reason *why)
{
    static const char *const names[] = { "copy_in", "execute", "copy_out" };
    struct plugin *plugin = instance->state;
    int succeeded;

    plugin->times = (TimingInformation){ 0 };
    if (phase == PHASE_COPY_IN)
        succeeded = plugin->functions.copy_in(plugin->self);
    else if (phase == PHASE_EXECUTE)
        succeeded = plugin->functions.execute(plugin->self);
    else
        succeeded = plugin->functions.copy_out(plugin->self, &plugin->times);
    return succeeded ? 0 : fail(why, -EIO, "the plugin's %s failed", names[phase]);
}

/*
 * Returns how far clock_now() is ahead of CLOCK_MONOTONIC_RAW, which plugins use. The quickest of
 * three readings is taken, because it suffered the least delay.
 */
static int64_t raw_clock_offset(void)
{
    int64_t offset = 0, narrowest = INT64_MAX;

    for (int i = 0; i < 3; i++) {
        struct timespec raw;
        int64_t before = clock_now(), width;

        clock_gettime(CLOCK_MONOTONIC_RAW, &raw);
        width = clock_now() - before;
        if (width < narrowest) {
            narrowest = width;
            offset = before + width / 2 - (raw.tv_sec * SEC + raw.tv_nsec);
        }
    }
    return offset;
}

/* Converts a plugin's timestamp. An unset or implausible timestamp becomes 0. */
static int64_t from_raw_clock(double seconds, int64_t offset)
{
    return seconds > 0 && seconds < INT32_MAX ? llround(seconds * SEC) + offset : 0;
}

static int record_blocks(struct instance *instance, const uint64_t *times, size_t count)
{
    struct iteration *iteration = &instance->iteration;
    struct block_stamp *stamps =
        reallocarray(iteration->stamps, iteration->record.stamp_count + count, sizeof(*stamps));

    if (!stamps)
        return -ENOMEM;
    iteration->stamps = stamps;
    for (size_t i = 0; i < count; i++)
        stamps[iteration->record.stamp_count++] =
            (struct block_stamp){ .start_ns = times[2 * i], .end_ns = times[2 * i + 1] };
    return 0;
}

static int record_kernel(struct instance *instance, const KernelTimes *kernel, int64_t raw_offset,
                         struct reason *why)
{
    struct step_record step = {
        .logged = true,
        .titled = kernel->kernel_name,
        .blocks = kernel->block_count,
        .threads = kernel->thread_count,
        .shared_bytes = kernel->shared_memory,
        .stamp_count = kernel->block_times ? (size_t)kernel->block_count : 0,
    };

    if (kernel->block_count < 0)
        return fail(why, -EINVAL, "copy_out gave a block_count of %d", kernel->block_count);
    if (kernel->kernel_name)
        snprintf(step.title, sizeof(step.title), "%s", kernel->kernel_name);
    for (size_t i = 0; i < 3; i++)
        step.launch_ns[i] = from_raw_clock(kernel->kernel_launch_times[i], raw_offset);
    if (kernel->block_times && step.stamp_count &&
        record_blocks(instance, kernel->block_times, step.stamp_count) < 0)
        return fail_no_memory(why);
    return instance_add_step(instance, &step, why);
}

static int end(struct instance *instance, struct reason *why)
{
    struct plugin *plugin = instance->state;
    const TimingInformation *times = &plugin->times;
    struct span leased;
    int r = checked(gpuarb_lease_end(instance->client, plugin->lease), why);
    /* One offset for all the timestamps, so that they keep their order. */
    int64_t raw_offset = raw_clock_offset();

    if (r == 0)
        r = instance_await(instance, plugin->lease, &leased, why);
    if (r == 0 && times->kernel_count > 0 && !times->kernel_times)
        r = fail(why, -EINVAL, "copy_out gave a kernel_count but no kernel_times");
    for (int i = 0; r == 0 && i < times->kernel_count; i++)
        r = record_kernel(instance, &times->kernel_times[i], raw_offset, why);
    return r;
}

/*
 * Closes the queue first. That ends any lease that a failure left open, which other instances may
 * be waiting for.
 */
static void clean_up(struct instance *instance)
{
    struct plugin *plugin = instance->state;

    if (!plugin)
        return;
    if (instance->queue.id)
        gpuarb_queue_close(instance->client, instance->queue);
    if (plugin->self)
        plugin->functions.cleanup(plugin->self);
    cJSON_free(plugin->info);
    free(instance->iteration.stamps);
    free(plugin);
}

const struct instance_ops plugin_instance_ops = {
    .load = load,
    .initialize = initialize,
    .begin = begin,
    .perform = perform,
    .end = end,
    .clean_up = clean_up,
};
