#include "daemon/state/run_buffers.h"

#include "base/units.h"
#include "daemon/state/gated_memory.h"

/* A class's key changes when its tenant is renamed, so its slot is found by the hidden run's id. */
static uint64_t key_of(const struct tenant_run *run)
{
    return ledger_key(run->is_class ? run->number : 0, run->subject.name);
}

static struct ledger_slot *find_slot(const struct ledger *ledger, uint64_t group, uint64_t gpu)
{
    for (size_t index = 0; index < LEDGER_SLOTS; index++) {
        struct ledger_slot *slot = ledger->is_own[index] ? &ledger->page->slots[index] : NULL;

        if (slot && slot->gpu == gpu && slot->limits[SCOPE_RUN].group == group)
            return slot;
    }
    return NULL;
}

static void subtract(struct ledger *ledger, struct ledger_slot *slot, uint64_t bytes)
{
    if (slot->bytes > bytes)
        slot->bytes -= bytes;
    else
        ledger_give_up_slot(ledger, slot);
}

/* The bytes are added first, so that a gated process which allocates at the same time sees them. */
int run_buffers_charge(const struct tenant_run *run, const struct device *device, uint64_t bytes,
                       struct reason *why)
{
    uint64_t gpu = ledger_key(0, device->info.uuid), group, limit;
    enum limit_scope scope;
    struct ledger_slot *slot;
    struct ledger *ledger;
    int r = run ? gated_memory_open_ledger(run->tenant, why) : 0;

    if (!run || r < 0)
        return r;
    ledger = &run->tenant->ledger;
    scope = run->is_class ? SCOPE_CLASS : SCOPE_RUN;
    group = run->is_class ? gated_memory_group_of_class(run->tenant, run->name) : key_of(run);
    slot = find_slot(ledger, key_of(run), gpu);
    if (!slot)
        slot = ledger_take_slot(ledger, gpu);
    if (!slot)
        return fail(why, -EDQUOT, "too many of tenant %s's processes use the GPUs",
                    run->tenant->name);
    slot->limits[SCOPE_RUN].group = key_of(run);
    slot->limits[scope].group = group;
    slot->bytes += bytes;

    limit = (uint64_t)run->contract.memory_bytes;
    if (!limit || gated_memory_group_fits(run->tenant, scope, group, gpu, limit))
        return 0;
    subtract(ledger, slot, bytes);
    return fail(why, -EDQUOT, "%s more would exceed this %s limit of %s", format_bytes(bytes).text,
                run->is_class ? "class's memory" : "run's --memory", format_bytes(limit).text);
}

void run_buffers_refund(const struct tenant_run *run, const struct device *device, uint64_t bytes)
{
    struct ledger_slot *slot;

    if (!run)
        return;
    slot = find_slot(&run->tenant->ledger, key_of(run), ledger_key(0, device->info.uuid));
    if (slot) /* the tenant can overwrite its ledger */
        subtract(&run->tenant->ledger, slot, bytes);
}

void run_buffers_follow_renaming(const struct daemon *daemon)
{
    list_for_each (run, &daemon->runs, struct tenant_run, in_daemon) {
        for (size_t i = 0; run->is_class && i < daemon->device_count; i++) {
            struct ledger_slot *slot = find_slot(&run->tenant->ledger, key_of(run),
                                                 ledger_key(0, daemon->devices[i].info.uuid));

            if (slot)
                slot->limits[SCOPE_CLASS].group =
                    gated_memory_group_of_class(run->tenant, run->name);
        }
    }
}
