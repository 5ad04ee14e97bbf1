/* The memory of gated programs, in `status` and `top`. */
#include <inttypes.h>

#include "base/units.h"
#include "client/ctl/status.h"
#include "client/ctl/table.h"

static struct reason describe_swapping(const Gpuarb__GatedMemory *memory)
{
    struct reason text = { "" };

    if (*memory->waits_for)
        reason_set(&text, "waits for %s", memory->waits_for);
    else if (*memory->unmovable)
        reason_set(&text, "cannot be moved: %s", memory->unmovable);
    else if (memory->swappable)
        reason_set(&text, "%s", memory->swapped_bytes ? "evicted" : "swappable");
    return text;
}

int status_print_memory(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { "GATED", .max_width = 24 },
        { "RUN", .right = true, .optional = true },
        { "PID", .right = true },
        { "DEVICE", .right = true },
        { "USED", .right = true, .group = "MEMORY" },
        { "SWAPPED", .right = true, .group = "MEMORY" },
        { "LIMIT", .right = true, .group = "MEMORY" },
        { "LEFT", .right = true, .optional = true, .group = "MEMORY" },
        { "SWAPPING", .optional = true },
    };
    const Gpuarb__Status *status = snapshot->status;
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_gated_memory; i++) {
        const Gpuarb__GatedMemory *memory = status->gated_memory[i];

        table_add(&table, "%s", memory->name);
        table_add(&table, "%.0" PRIu64, memory->run);
        table_add(&table, "%.0u", memory->pid);
        table_add(&table, "%u", memory->device);
        table_add(&table, "%s", format_bytes(memory->used_bytes).text);
        table_add(&table, "%s", format_bytes(memory->swapped_bytes).text);
        table_add(&table, "%s",
                  status_has_limit(memory) ? format_bytes(memory->limit_bytes).text : "none");
        table_add(&table, "%s",
                  status_has_limit(memory) ? format_bytes(memory->left_bytes).text : "");
        table_add(&table, "%s", describe_swapping(memory).text);
    }
    return table_print_section(&table, out, why);
}
