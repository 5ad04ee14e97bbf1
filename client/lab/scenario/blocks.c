#include "client/lab/scenario/blocks.h"

/*
 * A block on AMD reports only a hardware id. Each new id gets the lowest unused CU number in the
 * entry's mask.
 */
static uint64_t number_cu(struct block_converter *converter, const struct scenario_entry *entry,
                          uint64_t id)
{
    uint16_t *number = &converter->number_of[id % HARDWARE_IDS];

    if (!*number) {
        struct cu_set unused = entry->cus;
        unsigned cu;

        cu_set_subtract(&unused, &converter->numbered);
        cu = cu_set_next(cu_set_count(&unused) ? &unused : &entry->cus, 0);
        cu_set_add(&converter->numbered, cu);
        *number = (uint16_t)(cu + 1);
    }
    return *number - 1u;
}

/* Shifts all the blocks of a kernel by the same offset, which keeps their durations exact. */
static void convert_times(struct block_converter *converter, const struct run_context *context,
                          const struct step_record *step, struct block_stamp *stamps)
{
    struct span extent = { INT64_MAX, 0 };
    uint64_t offset;

    for (size_t i = 0; i < step->stamp_count; i++) {
        extent.start_ns = MIN(extent.start_ns, (int64_t)stamps[i].start_ns);
        extent.end_ns = MAX(extent.end_ns, (int64_t)stamps[i].end_ns);
    }
    offset = (uint64_t)(gpu_clock_convert(&converter->clock, extent, step->job).start_ns -
                        context->origin_ns - extent.start_ns);
    for (size_t i = 0; i < step->stamp_count; i++) {
        stamps[i].end_ns = MAX(stamps[i].end_ns, stamps[i].start_ns) + offset;
        stamps[i].start_ns += offset;
    }
}

void blocks_convert(struct block_converter *converter, const struct run_context *context,
                    const struct scenario_entry *entry, struct iteration *iteration)
{
    struct block_stamp *stamps = iteration->stamps;
    bool by_id = run_context_has_backend(context, "hip");

    for (size_t i = 0; i < iteration->record.step_count;
         stamps += iteration->steps[i++].stamp_count)
        if (iteration->steps[i].stamp_count)
            convert_times(converter, context, &iteration->steps[i], stamps);
    for (size_t i = 0; by_id && i < iteration->record.stamp_count; i++)
        iteration->stamps[i].cu = number_cu(converter, entry, iteration->stamps[i].cu);
}
