#include "daemon/admin/status_memory.h"

#include "base/units.h"
#include "daemon/state/gated_memory.h"
#include "daemon/swap/occupant.h"

static struct reason name_for(const struct client *reader, const struct tenant *tenant,
                              const struct device *device, pid_t pid)
{
    const struct gated_memory *memory = gated_memory_find(tenant, device, pid);
    struct reason name;

    if (!client_oversees(reader, tenant))
        reason_set(&name, "another tenant's program");
    else
        reason_set(&name, "%s (pid %d)", memory ? gated_memory_name(memory) : "a worker", pid);
    return name;
}

/* Names the other gated program that has the most memory on the device. */
static struct reason name_largest_holder(const struct client *reader,
                                         const struct gated_memory *own)
{
    const struct gated_memory *largest = NULL;

    list_for_each (tenant, &reader->daemon->tenants, struct tenant, in_daemon)
        list_for_each (memory, &tenant->gated_memory, struct gated_memory, in_tenant)
            if (memory != own && memory->device == own->device &&
                gated_memory_resident(memory) > (largest ? gated_memory_resident(largest) : 0))
                largest = memory;
    return largest ? name_for(reader, largest->tenant, largest->device, largest->pid)
                   : (struct reason){ "processes that are not under the gate" };
}

/* Completes the sentence "The program waits for ...". The text is empty if it does not wait. */
static struct reason explain_wait(const struct client *reader, const struct gated_memory *memory,
                                  const struct occupant *occupant)
{
    static const char *const clauses[] = {
        [ROOM_TAKE] = "which is being evicted",
        [ROOM_BEHIND] = "which is being served first",
        [ROOM_AWAITS_TURN] = "whose turn is not over",
        [ROOM_UNAVAILABLE] = "which cannot be evicted for it now",
    };
    const struct resident *asker = &occupant->resident, *blocker;
    const struct runner *other;
    struct reason text = { "" };

    if (occupant->paused && occupant->reported.swapped_bytes)
        return (struct reason){ "`gpuarbctl resume`" };
    if (!asker->asking || asker->verdict == ROOM_REFUSED)
        return text;
    blocker = residency_blocker(&memory->device->residency, asker, clock_now());
    if (!blocker && asker->verdict != ROOM_UNAVAILABLE)
        return text;

    other = blocker ? occupant_of(blocker)->runner : NULL;
    text = other ? name_for(reader, other->tenant, other->device, other->pid)
                 : name_largest_holder(reader, memory);
    reason_set(&text, "%s, %s", text.text,
               clauses[blocker && blocker->evict_bytes ? ROOM_TAKE : asker->verdict]);
    if (asker->verdict != ROOM_BEHIND && asker->request.short_bytes > 1)
        reason_set(&text, "%s from %s", format_bytes(asker->request.short_bytes).text, text.text);
    return text;
}

static void add_memory(struct long_reply *reply, const struct gated_memory *memory)
{
    const struct runner *runner = runner_find(memory->device, memory->tenant, memory->pid);
    struct occupant *occupant = runner ? runner->occupant : NULL;
    Gpuarb__GatedMemory out = GPUARB__GATED_MEMORY__INIT, *described = &out;
    Gpuarb__Status part = GPUARB__STATUS__INIT;
    struct gated_room room = gated_memory_room(memory);
    struct reason waits_for;

    out.id = memory->id;
    out.tenant = memory->tenant->name;
    out.run = memory->run ? memory->run->number : 0;
    out.name = (char *)gated_memory_name(memory);
    out.pid = (uint32_t)memory->pid;
    out.device = memory->device->index;
    out.used_bytes = memory->slot->bytes;
    out.swapped_bytes = memory->slot->swapped;
    out.limit_bytes = room.limit;
    out.left_bytes = room.left;
    if (occupant) {
        waits_for = explain_wait(reply->client, memory, occupant);
        out.swappable = occupant->reporter != NULL;
        out.host_bytes = occupant->reported.host_bytes;
        out.unmovable = occupant->reported.unmovable.text;
        out.waits_for = waits_for.text;
    }
    part.gated_memory = &described;
    part.n_gated_memory = 1;
    long_reply_add(reply, &part.base);
}

/* A process that has only asked about a GPU has no memory there, and is left out. */
void status_add_gated_memory(struct long_reply *reply, const struct tenant *tenant)
{
    if (tenant->ledger.page)
        ledger_reap(&tenant->ledger);
    list_for_each (memory, &tenant->gated_memory, struct gated_memory, in_tenant)
        if (memory->slot->bytes)
            add_memory(reply, memory);
}
