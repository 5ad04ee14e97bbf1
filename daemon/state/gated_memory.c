#include "daemon/state/gated_memory.h"

#include <stdlib.h>

#include "base/memfd.h"
#include "daemon/state/process.h"

int gated_memory_open_ledger(struct tenant *tenant, struct reason *why)
{
    int r;

    if (tenant->ledger.page)
        return 0;
    r = memfd_of_size("gpuarb-ledger", sizeof(struct ledger_page), why);
    if (r >= 0)
        r = ledger_open(&tenant->ledger, r, why);
    if (r == 0)
        tenant->ledger.page->hosted = tenant->used[QUOTA_DEVICE_MEMORY];
    return r;
}

/*
 * A group's key is the same after a restart. A tenant's key differs between daemons, because one
 * user's processes may use several daemons and yet share the user's own ledger.
 */
static uint64_t group_of_tenant(const struct tenant *tenant)
{
    return ledger_key(ledger_key(0, tenant->daemon->state_prefix), tenant->name);
}

uint64_t gated_memory_group_of_class(const struct tenant *tenant, const char *class_name)
{
    return ledger_key(group_of_tenant(tenant), class_name);
}

static uint64_t group_of(const struct gated_memory *memory, enum limit_scope scope)
{
    if (scope == SCOPE_TENANT)
        return group_of_tenant(memory->tenant);
    if (scope == SCOPE_CLASS)
        return *memory->class_name ? gated_memory_group_of_class(memory->tenant, memory->class_name)
                                   : 0;
    if (memory->run)
        return ledger_key(0, memory->run->subject.name);
    return memory->own_limit
               ? ledger_key_of_process(memory->pid ? (uint64_t)memory->pid : memory->id)
               : 0;
}

static int64_t given_limit(const struct gated_memory *memory, enum limit_scope scope)
{
    const struct service_class *own;
    struct reason unused;

    if (scope == SCOPE_RUN)
        return memory->run ? memory->run->contract.memory_bytes : memory->own_limit;
    if (!*memory->class_name)
        return 0;
    own = classes_find(&memory->tenant->daemon->config->rules.classes, memory->class_name, &unused);
    return own ? own->contract.memory_bytes : 0;
}

static uint64_t limit_of(const struct gated_memory *memory, enum limit_scope scope)
{
    int64_t given;

    if (scope == SCOPE_TENANT)
        return quota_limit(memory->tenant, QUOTA_DEVICE_MEMORY);
    given = given_limit(memory, scope);
    return given > 0 ? (uint64_t)given : NO_MEMORY_LIMIT;
}

static void write_limits(const struct gated_memory *memory)
{
    for (enum limit_scope scope = 0; scope < SCOPE_COUNT; scope++) {
        memory->slot->limits[scope].bytes = limit_of(memory, scope);
        memory->slot->limits[scope].group = group_of(memory, scope);
    }
}

void gated_memory_write_limits(const struct tenant *tenant)
{
    list_for_each (memory, &tenant->gated_memory, struct gated_memory, in_tenant)
        write_limits(memory);
}

static void forget(struct gated_memory *memory)
{
    if (memory->run)
        memory->run->memory_users--;
    list_remove(&memory->in_tenant);
    free(memory);
}

/* A dead process's slot can be taken before the daemon has seen that process's connection close. */
int gated_memory_add(const struct gated_memory *record, struct reason *why)
{
    struct gated_memory *memory = malloc(sizeof(*memory));

    if (!memory)
        return fail_no_memory(why);
    list_for_each_safe (earlier, &record->tenant->gated_memory, struct gated_memory, in_tenant)
        if (earlier->slot == record->slot)
            forget(earlier);
    *memory = *record;
    memory->id = daemon_new_id(memory->tenant->daemon);
    list_append(&memory->tenant->gated_memory, &memory->in_tenant);
    if (memory->run)
        memory->run->memory_users++;
    write_limits(memory);
    return 0;
}

void gated_memory_forget(struct tenant *tenant, const void *owner)
{
    list_for_each_safe (memory, &tenant->gated_memory, struct gated_memory, in_tenant)
        if (memory->owner == owner)
            forget(memory);
}

struct gated_memory *gated_memory_find(const struct tenant *tenant, const struct device *device,
                                       pid_t pid)
{
    list_for_each (memory, &tenant->gated_memory, struct gated_memory, in_tenant)
        if (pid && memory->pid == pid && memory->device == device)
            return memory;
    return NULL;
}

uint64_t gated_memory_resident(const struct gated_memory *memory)
{
    uint64_t bytes = memory->slot->bytes, swapped = memory->slot->swapped;

    return MIN(bytes - MIN(swapped, bytes), memory->device->info.memory_bytes);
}

uint64_t gated_memory_total(const struct tenant *tenant)
{
    struct ledger_sum sum;

    if (!tenant->ledger.page)
        return 0;
    ledger_reap(&tenant->ledger);
    sum = ledger_sum(&tenant->ledger, SCOPE_TENANT, group_of_tenant(tenant), 0);
    return sum.bytes + sum.claims;
}

bool gated_memory_group_fits(const struct tenant *tenant, enum limit_scope scope, uint64_t group,
                             uint64_t gpu, uint64_t limit)
{
    struct ledger_sum sum = ledger_sum(&tenant->ledger, scope, group, gpu);

    if (range_fits(sum.bytes, sum.claims, limit))
        return true;
    ledger_reap(&tenant->ledger);
    sum = ledger_sum(&tenant->ledger, scope, group, gpu);
    return range_fits(sum.bytes, sum.claims, limit);
}

bool gated_memory_total_fits(const struct tenant *tenant, uint64_t limit)
{
    return !tenant->ledger.page ||
           gated_memory_group_fits(tenant, SCOPE_TENANT, group_of_tenant(tenant), 0, limit);
}

struct gated_room gated_memory_room(const struct gated_memory *memory)
{
    const struct tenant *tenant = memory->tenant;
    struct gated_room room = { NO_MEMORY_LIMIT, NO_MEMORY_LIMIT };

    for (enum limit_scope scope = 0; scope < SCOPE_COUNT; scope++) {
        uint64_t limit = limit_of(memory, scope), used;

        if (limit == NO_MEMORY_LIMIT)
            continue;
        used = ledger_sum(&tenant->ledger, scope, group_of(memory, scope),
                          gpu_in_scope(scope, memory->slot->gpu))
                   .bytes;
        if (scope == SCOPE_TENANT)
            used += tenant->used[QUOTA_DEVICE_MEMORY];
        room.limit = MIN(room.limit, limit);
        room.left = MIN(room.left, limit - MIN(used, limit));
    }
    return room;
}
