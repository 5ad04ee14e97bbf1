#include "daemon/swap/eviction.h"

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/connection/transport.h"

#define ASK_AGAIN_NS (5 * MSEC)

/* Host buffers come in whole chunks, so a program may take this much more than it seems to need. */
#define SLACK_BYTES (256 * MIB)

/* A move that takes longer than it would at this rate times out in spite of its heartbeats. */
#define SLOWEST_BYTES_PER_SECOND (32 * MIB)

static uint64_t rise(uint64_t from, uint64_t to)
{
    return to - MIN(from, to);
}

/* The tenant pays for what the program holds, or for what it may take if that is more. */
static void set_host_limit(struct occupant *occupant, uint64_t limit)
{
    struct tenant *tenant = occupant->runner->tenant;

    quota_refund(tenant, QUOTA_PINNED_MEMORY, occupant->charged_bytes);
    occupant->charged_bytes = MAX(limit, occupant->reported.host_bytes);
    quota_charge(tenant, QUOTA_PINNED_MEMORY, occupant->charged_bytes);
}

/* Reserves what the quota allows towards having spare host buffers for that many bytes. */
static void reserve_spare(struct occupant *occupant, uint64_t bytes)
{
    const struct reported_memory *reported = &occupant->reported;
    uint64_t more = rise(spare_host_bytes(reported), bytes);

    set_host_limit(occupant, reported->host_bytes + MIN(more, occupant_host_room(occupant)));
}

static void send_order(struct occupant *occupant, uint64_t number)
{
    Gpuarb__SwapOrder order = GPUARB__SWAP_ORDER__INIT;

    order.number = number;
    order.evict_bytes = number ? occupant->resident.evict_bytes : 0;
    order.until_ns = number ? occupant->resident.evict_until_ns : 0;
    order.prepare_bytes = occupant->prepare_bytes = occupant->resident.prepare_bytes;
    order.host_limit = occupant->host_limit = occupant->charged_bytes;
    client_send(occupant->reporter, REPLY(0, SWAP_ORDER, .swap_order = &order));
}

static uint64_t moved_bytes(const struct occupant *occupant)
{
    return rise(occupant->before_order.swapped_bytes, occupant->reported.swapped_bytes);
}

/* A failure also answers those who wait for their own order, since that would fail as well. */
static void answer_waiters(struct occupant *occupant, const char *failure)
{
    list_for_each_safe (waiter, &occupant->waiters, struct eviction_waiter, in_occupant) {
        if (!waiter->ordered && !*failure)
            continue;
        list_remove(&waiter->in_occupant);
        waiter->ended(waiter, occupant, failure);
    }
}

static bool is_requested(const struct occupant *occupant)
{
    const struct eviction_waiter *first =
        list_first(&occupant->waiters, struct eviction_waiter, in_occupant);

    return first && first->ordered;
}

static void end_eviction(struct occupant *occupant, const char *failure, int64_t now)
{
    const struct runner *runner = occupant->runner;

    if (*failure)
        log_warning("cannot evict pid %d of tenant %s from device %u: %s", runner->pid,
                    runner->tenant->name, runner->device->index, failure);
    else
        log_debug("evicted %s of pid %d from device %u", format_bytes(moved_bytes(occupant)).text,
                  runner->pid, runner->device->index);
    /* A program that could not move all of its memory on request may still move a part. */
    residency_end_eviction(&occupant->resident, !*failure || is_requested(occupant), now);
    list_for_each (waiter, &occupant->waiters, struct eviction_waiter, in_occupant)
        waiter->moved_bytes += moved_bytes(occupant);
    answer_waiters(occupant, failure);
}

void eviction_request(struct occupant *occupant, struct eviction_waiter *waiter)
{
    list_append(&occupant->waiters, &waiter->in_occupant);
    occupant_note_change(occupant);
}

/* Reports */

static struct reason plain_reason(const char *text)
{
    struct reason reason;

    reason_set(&reason, "%s", text);
    text_make_plain(reason.text);
    return reason;
}

static struct reported_memory read_report(const struct runner *runner,
                                          const Gpuarb__ResidencyReport *report)
{
    uint64_t most = runner->device->info.memory_bytes;
    const char *unmovable = runner->pid ? report->unmovable
                                        : "its process is outside gpuarbd's pid namespace, so "
                                          "gpuarbd cannot tell when it is idle";

    return (struct reported_memory){
        .movable_bytes = *unmovable ? 0 : MIN(report->movable_bytes, most),
        .swapped_bytes = MIN(report->swapped_bytes, most),
        .host_bytes = MIN(report->host_bytes, most),
        .return_short_bytes = MIN(report->return_short_bytes, most),
        .heartbeat = report->heartbeat,
        .unmovable = plain_reason(unmovable),
    };
}

static bool keeps_pace(int64_t elapsed_ns, uint64_t bytes)
{
    return elapsed_ns <= EVICTION_TIMEOUT_NS + (int64_t)(bytes / SLOWEST_BYTES_PER_SECOND) * SEC;
}

/* A program that frees memory while it drains has made room too. */
static bool has_made_room(const struct occupant *occupant)
{
    uint64_t movable = occupant->reported.movable_bytes;

    return moved_bytes(occupant) || !movable || movable < occupant->before_order.movable_bytes;
}

void eviction_take_report(struct occupant *occupant, const Gpuarb__ResidencyReport *report)
{
    struct resident *resident = &occupant->resident;
    bool is_moving = report->heartbeat != occupant->reported.heartbeat;
    bool is_under_way = resident->evict_bytes && occupant_has_order(occupant);
    int64_t now = clock_now();

    occupant->reported = read_report(occupant->runner, report);
    set_host_limit(occupant, occupant->host_limit);
    occupant_note_change(occupant);
    if (report->finished_order == occupant->last_order)
        occupant->finished_order = occupant->last_order;
    if (is_moving && keeps_pace(now - resident->served_ns, occupant->reported.host_bytes))
        residency_note_return(resident, now);
    if (!is_under_way)
        return;

    if (occupant_has_order(occupant)) {
        if (is_moving &&
            keeps_pace(now - resident->evict_began_ns, occupant->before_order.movable_bytes))
            residency_note_progress(resident, now);
    } else if (*report->failure || has_made_room(occupant)) {
        end_eviction(occupant, plain_reason(report->failure).text, now);
    } else {
        end_eviction(occupant, "it moved nothing", now);
    }
}

void eviction_lose_reporter(struct occupant *occupant)
{
    answer_waiters(occupant, "it has exited, or lost its connection");
    residency_end_eviction(&occupant->resident, true, clock_now());
    occupant->reporter = NULL;
    occupant->reported = (struct reported_memory){ 0 };
    occupant->last_order = occupant->finished_order = 0;
    occupant->prepare_bytes = occupant->host_limit = 0;
    set_host_limit(occupant, 0);
}

/* Orders */

static void time_out(struct occupant *occupant, int64_t now)
{
    if (occupant->resident.evict_bytes && now >= occupant->resident.evict_until_ns)
        end_eviction(occupant,
                     moved_bytes(occupant) ? "it stopped in the middle of the move"
                                           : "its GPU work did not end within 2 s",
                     now);
}

static void begin_requested_eviction(struct occupant *occupant, int64_t now)
{
    if (list_empty(&occupant->waiters) || occupant->resident.evict_bytes)
        return;
    if (*occupant->reported.unmovable.text) {
        answer_waiters(occupant, occupant->reported.unmovable.text);
    } else if (occupant_has_order(occupant)) {
        answer_waiters(occupant, "it has not answered an earlier order, and may be stopped");
    } else {
        list_for_each (waiter, &occupant->waiters, struct eviction_waiter, in_occupant)
            waiter->ordered = true;
        residency_begin_eviction(&occupant->resident, occupant->runner->device->info.memory_bytes,
                                 now);
    }
}

static bool awaits_order(const struct occupant *occupant)
{
    return occupant->resident.evict_bytes && !occupant_has_order(occupant);
}

/*
 * A victim moves whole chunks, and may allocate more before it has drained. It gets host memory for
 * that only after every victim of its tenant has got what it needs at least.
 */
static void order_evictions(struct device *device)
{
    for_each_occupant (occupant, device)
        if (awaits_order(occupant))
            reserve_spare(occupant,
                          MIN(occupant->resident.evict_bytes, occupant->reported.movable_bytes));
    for_each_occupant (occupant, device) {
        if (!awaits_order(occupant))
            continue;
        reserve_spare(occupant,
                      MAX(occupant->resident.evict_bytes, occupant->reported.movable_bytes) +
                          SLACK_BYTES);
        occupant->before_order = occupant->reported;
        send_order(occupant, ++occupant->last_order);
    }
}

/* This also gives back what an order that has ended did not use. */
static void order_preparation(struct occupant *occupant)
{
    uint64_t bytes = occupant->resident.prepare_bytes;

    if (!occupant->reporter || occupant_has_order(occupant) ||
        client_is_backlogged(occupant->reporter))
        return;
    if (bytes > spare_host_bytes(&occupant->reported))
        reserve_spare(occupant, MIN(bytes + SLACK_BYTES, occupant->reported.movable_bytes));
    else
        set_host_limit(occupant, 0);
    if (bytes != occupant->prepare_bytes || occupant->charged_bytes != occupant->host_limit)
        send_order(occupant, 0);
}

static int64_t run_on(struct device *device, int64_t now)
{
    int64_t due_ns = NEVER;

    for_each_occupant (occupant, device) {
        time_out(occupant, now);
        begin_requested_eviction(occupant, now);
    }
    for_each_occupant (occupant, device)
        if (occupant->ask_again)
            occupant->ask_again(occupant->runner);
    occupants_refresh(device, now);
    residency_forecast(&device->residency, now);
    order_evictions(device);
    for_each_occupant (occupant, device) {
        order_preparation(occupant);
        if (occupant->resident.evict_bytes)
            due_ns = MIN(due_ns, occupant->resident.evict_until_ns);
        if (occupant->ask_again)
            due_ns = MIN(due_ns, now + ASK_AGAIN_NS);
    }
    return due_ns;
}

void evictions_run(struct daemon *daemon)
{
    int64_t now, due_ns = NEVER;

    if (daemon->evictions_due_ns == NEVER)
        return;
    now = clock_now();
    if (now < daemon->evictions_due_ns)
        return;
    for (size_t i = 0; i < daemon->device_count; i++)
        due_ns = MIN(due_ns, run_on(&daemon->devices[i], now));
    daemon->evictions_due_ns = due_ns;
}
