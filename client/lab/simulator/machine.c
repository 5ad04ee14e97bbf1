#include "client/lab/simulator/machine.h"

#include <string.h>

#include "base/timeslice.h"

/* clang-format off */
#define HOPPER_SHAPE                                                                               \
    .cus = { .count = 132, .granule = 2 },                                                         \
    .priority_levels = 6,                                                                          \
    .bytes_per_us = { [TRACE_UPLOAD] = 46000, [TRACE_DOWNLOAD] = 46000,                            \
                      [TRACE_COPY] = 2000000, [TRACE_FILL] = 4000000 },                            \
    .copy_piece_bytes = 32 * MIB
/* clang-format on */

const struct machine hopper_machine = {
    .name = "simulated Hopper",
    HOPPER_SHAPE,
    .wake_ns = 3000,
    .cold_wake_ns = 25000,
    .cold_cache_ns = 12000,
    .launch_cpu_ns = 4500,
    .launch_ns = 9000,
    .gap_ns = 1750,
    .timing_ns = 2300,
    .memory_step_ns = 1500,
    .notice_ns = 2500,
    .switch_ns = 135 * USEC,
    .state_ns = 70 * USEC,
    .time_slice_ns = DEFAULT_SLICE_NS,
};

const struct machine ideal_machine = { .name = "ideal machine", .ideal = true, HOPPER_SHAPE };

struct machine machine_for(const struct machine *model, const struct trace *trace)
{
    struct machine machine = *model;

    if (trace->device_count && trace->devices[0].cus) {
        machine.cus.count = MIN(trace->devices[0].cus, CU_MAX);
        machine.cus.granule = 1;
    }
    return machine;
}

bool may_have_time_slices(const struct trace_device *device)
{
    return !device || !device->backend || strcmp(device->backend, "cuda") == 0 ||
           strcmp(device->backend, "simulator") == 0;
}

int64_t longest_launch(const struct trace_series *series)
{
    int64_t longest_ns = 0;

    for (const struct trace_step *step = series->steps; step < series->steps + series->step_count;
         step++)
        if (step->kind == TRACE_KERNEL)
            longest_ns = MAX(longest_ns, step->sliceable ? step->block_ns : step->amount);
    return longest_ns;
}

double usual_step_ns(const struct trace_step *step, double cu_share)
{
    const struct machine *machine = &hopper_machine;

    if (step->kind == TRACE_KERNEL)
        return (double)step->amount / cu_share;
    if (step->took_ns)
        return (double)step->took_ns;
    return (double)machine->memory_step_ns +
           (double)step->amount * USEC / (double)machine->bytes_per_us[step->kind];
}

/* A wave is as many blocks as the whole device runs at once. */
static int64_t waves_of(const struct trace_step *kernel)
{
    return MAX((kernel->amount + kernel->block_ns / 2) / kernel->block_ns, 1);
}

struct step_extent machine_extent(const struct machine *machine, const struct trace_step *step)
{
    bool kernel = step->kind == TRACE_KERNEL;

    return (struct step_extent){ .count = kernel
                                              ? waves_of(step) * machine->cus.count * BLOCKS_PER_CU
                                              : step->amount };
}

int64_t machine_block_ns(const struct trace_step *kernel)
{
    return kernel->amount / waves_of(kernel);
}

int64_t machine_duration(const struct machine *machine, const struct trace_step *step,
                         struct step_extent extent, unsigned cu_count)
{
    int64_t on_busiest_cu = (extent.count + cu_count - 1) / cu_count, remainder_ns;

    if (step->kind != TRACE_KERNEL)
        return machine->memory_step_ns + extent.count * USEC / machine->bytes_per_us[step->kind];
    remainder_ns = extent.first == 0 ? step->amount % waves_of(step) : 0;
    return on_busiest_cu * machine_block_ns(step) / BLOCKS_PER_CU + remainder_ns;
}
