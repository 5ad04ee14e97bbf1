#include "daemon/swap/occupant.h"

#include <stdlib.h>

#include "daemon/connection/client_class.h"
#include "daemon/sched/queue.h"

struct occupant *occupant_get(struct runner *runner)
{
    struct occupant *occupant = runner->occupant;

    if (occupant)
        return occupant;
    occupant = calloc(1, sizeof(*occupant));
    if (!occupant)
        return NULL;
    residency_add(&runner->device->residency, &occupant->resident, clock_now());
    list_init(&occupant->waiters);
    occupant->runner = runner;
    runner->occupant = occupant;
    return occupant;
}

void occupant_put(struct occupant *occupant)
{
    occupant_note_change(occupant);
    if (occupant->reporter || occupant->asker || occupant->resident.asking)
        return;
    residency_remove(&occupant->resident);
    occupant->runner->occupant = NULL;
    free(occupant);
}

void occupant_note_change(const struct occupant *occupant)
{
    occupant->runner->tenant->daemon->evictions_due_ns = 0;
}

uint64_t occupant_host_room(const struct occupant *occupant)
{
    const struct tenant *tenant = occupant->runner->tenant;
    uint64_t limit = (uint64_t)tenant->rule->limits[QUOTA_PINNED_MEMORY];
    uint64_t used = quota_used(tenant, QUOTA_PINNED_MEMORY) - occupant->charged_bytes +
                    occupant->reported.host_bytes;

    return limit - MIN(used, limit);
}

/* A program allocates before it launches anything, and so before it has a queue. */
static void take_terms_of_run(struct occupant *occupant, const struct client *client)
{
    const struct tenant_run *run = client->run;
    term_bits by_admin = run->adjustment ? run->adjustment->by_admin : 0;
    struct resident *resident = &occupant->resident;

    if (client->administers)
        by_admin = ~(term_bits)0;
    resident->priority = by_admin & TERM_BIT(TERM_PRIORITY)
                             ? run->contract.priority
                             : MIN(run->contract.priority, client_max_priority(client));
    resident->reserved = run->contract.budget_ns > 0 &&
                         (by_admin & TERM_BIT(TERM_BUDGET) || client_may_have(client, TERM_BUDGET));
    occupant->paused = run_is_paused(run) || tenant_is_paused(run->daemon, client->tenant->name);
}

/* A class's group goes without the class's budget if that does not fit on the device. */
static bool has_budget_of_class(const struct queue *queue)
{
    const struct arbiter_group *group =
        queue->class_run ? run_group(queue->class_run, queue->device->index) : NULL;

    return group && group->contract.budget_ns > 0;
}

/* Returns false if the runner has no open queue. A paused queue's jobs are not GPU work. */
static bool take_terms_of_queues(struct occupant *occupant, int64_t now)
{
    struct resident *resident = &occupant->resident;
    bool found = false;

    list_for_each (queue, &occupant->runner->queues, struct queue, in_runner) {
        const struct contract *contract = &queue->terms.contract;

        if (queue->closed)
            continue;
        resident->priority = MAX(contract->priority, found ? resident->priority : INT32_MIN);
        resident->reserved |= contract->budget_ns > 0 || has_budget_of_class(queue);
        occupant->paused = queue->scheduled.paused && (occupant->paused || !found);
        if (queue->pending && !queue->scheduled.paused)
            resident->busy_ns = now;
        found = true;
    }
    return found;
}

static void apply_priority_scope(struct occupant *occupant)
{
    const struct runner *runner = occupant->runner;
    const struct tenant_standing *standing =
        &runner->tenant->on_device[runner->device->index].standing;
    struct resident *resident = &occupant->resident;

    resident->scope = standing->has_own_priorities ? runner->tenant : NULL;
    resident->priority_in_scope = resident->priority;
    if (resident->scope)
        resident->priority = standing->priority;
}

static void refresh(struct occupant *occupant, int64_t now)
{
    const struct client *client = occupant->reporter ? occupant->reporter : occupant->asker;
    const struct reported_memory *reported = &occupant->reported;
    struct resident *resident = &occupant->resident;

    resident->priority = client ? client_usual_priority(client) : 0;
    resident->reserved = occupant->paused = false;
    resident->busy_ns = occupant->runner->scheduled_ns;
    if (!take_terms_of_queues(occupant, now) && client) {
        if (client->run)
            take_terms_of_run(occupant, client);
        if (client->service_class)
            resident->reserved |= client->service_class->contract.budget_ns > 0;
    }
    apply_priority_scope(occupant);

    resident->swappable = occupant->reporter && !*reported->unmovable.text;
    resident->return_short_bytes = occupant->paused ? 0 : reported->return_short_bytes;
    resident->movable_bytes =
        MIN(reported->movable_bytes, spare_host_bytes(reported) + occupant_host_room(occupant));
    if (!resident->evict_bytes && occupant_has_order(occupant)) /* the order has timed out */
        resident->movable_bytes = 0;
}

void occupants_refresh(struct device *device, int64_t now)
{
    for_each_occupant (occupant, device) {
        device->residency.evict_after_ns = occupant->runner->tenant->daemon->config->evict_after_ns;
        refresh(occupant, now);
    }
}

/* A paused program could not use the memory, so it stays swapped out until it is resumed. */
struct room_reply occupant_ask(struct occupant *occupant, struct room_request request)
{
    struct device *device = occupant->runner->device;
    int64_t now = clock_now();
    enum room_verdict verdict;

    occupants_refresh(device, now);
    if (request.returning && occupant->paused) {
        occupant_stop_asking(occupant);
        return (struct room_reply){ 0 };
    }
    verdict = residency_ask(&device->residency, &occupant->resident, request, now);
    occupant_note_change(occupant);
    return (struct room_reply){
        .take = verdict == ROOM_TAKE,
        .evicting = verdict == ROOM_TAKE && occupant->resident.awaited_victims,
        .refused = verdict == ROOM_REFUSED,
    };
}

void occupant_stop_asking(struct occupant *occupant)
{
    occupant->ask_again = NULL;
    residency_stop_asking(&occupant->resident, clock_now());
}
