#include "daemon/admin/evict.h"

#include <stdlib.h>

#include "daemon/admin/selection.h"
#include "daemon/connection/long_reply.h"
#include "daemon/state/gated_memory.h"
#include "daemon/swap/eviction.h"

struct pending_evict {
    struct chore chore;
    struct selection selection;
    uint64_t tag;
    size_t unfinished; /* victims, and one more until all have been selected */
    struct long_reply reply;
};

struct victim {
    struct eviction_waiter waiter;
    struct pending_evict *pending;
};

static void finish_one(struct pending_evict *pending)
{
    struct client *client = pending->reply.client;

    if (--pending->unfinished > 0)
        return;
    client_pause(client, false);
    long_reply_end(&pending->reply, pending->tag, GPUARB__REPLY__BODY_ADJUSTED);
    free(pending);
}

static void add_result(struct pending_evict *pending, Gpuarb__Eviction *result)
{
    Gpuarb__Adjusted part = GPUARB__ADJUSTED__INIT;

    part.evictions = &result;
    part.n_evictions = 1;
    long_reply_add(&pending->reply, &part.base);
}

static Gpuarb__Eviction new_result(const char *name, pid_t pid, const struct device *device,
                                   const char *failure)
{
    Gpuarb__Eviction result = GPUARB__EVICTION__INIT;

    result.name = (char *)name;
    result.pid = (uint32_t)pid;
    result.device = device->index;
    result.failure = (char *)failure;
    return result;
}

/*
 * Answers for a process that takes no swap orders. A swappable program takes none before its first
 * allocation of a kind that can move. That is no failure, because the program has nothing to move.
 */
static void add_unmoved(struct pending_evict *pending, const char *name,
                        const struct tenant *tenant, pid_t pid, const struct device *device)
{
    const struct gated_memory *memory = gated_memory_find(tenant, device, pid);
    Gpuarb__Eviction result =
        new_result(name, pid, device,
                   memory && memory->swappable ? ""
                                               : "only a CUDA program that was started with "
                                                 "`gpuarbctl run --swappable` can be evicted");

    add_result(pending, &result);
}

static void on_ended(struct eviction_waiter *waiter, const struct occupant *occupant,
                     const char *failure)
{
    struct victim *victim = container_of(waiter, struct victim, waiter);
    const struct client *owner = occupant->reporter;
    Gpuarb__Eviction result = new_result(owner->run ? owner->run->name : owner->name, owner->pid,
                                         occupant->runner->device, failure);

    result.moved_bytes = waiter->moved_bytes;
    result.swapped_bytes = occupant->reported.swapped_bytes;
    add_result(victim->pending, &result);
    finish_one(victim->pending);
    free(victim);
}

static void evict(struct pending_evict *pending, struct occupant *occupant)
{
    struct victim *victim = malloc(sizeof(*victim));

    if (!victim) {
        pending->reply.error = fail_no_memory(&pending->reply.why);
        return;
    }
    *victim = (struct victim){ .waiter.ended = on_ended, .pending = pending };
    pending->unfinished++;
    eviction_request(occupant, &victim->waiter);
}

static bool takes_swap_orders(const struct runner *runner)
{
    return runner && runner->occupant && runner->occupant->reporter;
}

/* The targets of one request, without repetitions. */
struct targets {
    struct map runs;    /* by number */
    struct map runners; /* by address; the value is one of the runner's selected queues */
    const char *tenant; /* empty unless a whole tenant is named */
};

static int collect(struct targets *targets, struct daemon *daemon, struct selection *selection)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < selection->count; i++) {
        struct selected *item = &selection->items[i];
        struct queue *queue = map_get(&daemon->queues, item->id);

        if (item->kind == SELECTED_RUN)
            r = map_put(&targets->runs, item->id, item);
        else if (queue)
            r = map_put(&targets->runners, (uintptr_t)queue->runner, queue);
    }
    return r;
}

static bool includes(const struct targets *targets, const struct tenant *tenant,
                     const struct tenant_run *run)
{
    return strcmp(targets->tenant, tenant->name) == 0 ||
           (run && map_get(&targets->runs, run->number));
}

static void evict_runners(struct pending_evict *pending, const struct targets *targets,
                          struct device *device)
{
    list_for_each (runner, &device->runners, struct runner, in_device) {
        const struct queue *queue = map_get(&targets->runners, (uintptr_t)runner);

        if (!takes_swap_orders(runner)) {
            if (queue)
                add_unmoved(pending, queue->name, runner->tenant, runner->pid, device);
        } else if (queue || includes(targets, runner->tenant, runner->occupant->reporter->run)) {
            evict(pending, runner->occupant);
        }
    }
}

/* A program that has allocated but not yet launched may have no runner. */
static void add_programs_without_queues(struct pending_evict *pending,
                                        const struct targets *targets, struct tenant *tenant)
{
    list_for_each (memory, &tenant->gated_memory, struct gated_memory, in_tenant) {
        const struct runner *runner = runner_find(memory->device, tenant, memory->pid);

        if (memory->slot->bytes && includes(targets, tenant, memory->run) &&
            !takes_swap_orders(runner) &&
            !(runner && map_get(&targets->runners, (uintptr_t)runner)))
            add_unmoved(pending, gated_memory_name(memory), tenant, memory->pid, memory->device);
    }
}

static int start_evictions(struct pending_evict *pending, struct reason *why)
{
    struct daemon *daemon = pending->reply.client->daemon;
    struct targets targets = { .tenant = pending->selection.tenant };
    int r = collect(&targets, daemon, &pending->selection);

    if (r == 0) {
        for (size_t i = 0; i < daemon->device_count; i++)
            evict_runners(pending, &targets, &daemon->devices[i]);
        list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon)
            add_programs_without_queues(pending, &targets, tenant);
    }
    map_clear(&targets.runs);
    map_clear(&targets.runners);
    return r < 0 ? fail_no_memory(why) : 0;
}

static bool take_step(struct chore *chore)
{
    struct pending_evict *pending = container_of(chore, struct pending_evict, chore);
    int r = selection_continue(&pending->selection, &pending->reply.why);

    if (r == REQUEST_UNFINISHED)
        return true;
    if (r == 0)
        r = start_evictions(pending, &pending->reply.why);
    if (r < 0)
        pending->reply.error = r;
    free(pending->selection.items);
    finish_one(pending);
    return false;
}

int evict_handle_request(struct request *request)
{
    struct client *client = request->client;
    struct pending_evict *pending = calloc(1, sizeof(*pending));
    int r = pending ? selection_begin(request, &pending->selection) : fail_no_memory(&request->why);

    if (r != 0) {
        free(pending ? pending->selection.items : NULL);
        free(pending);
        return r;
    }
    pending->tag = request->tag;
    pending->unfinished = 1;
    long_reply_begin(&pending->reply, client);
    client_pause(client, true);
    chore_start(&pending->chore, client->tenant, take_step);
    return 0;
}
