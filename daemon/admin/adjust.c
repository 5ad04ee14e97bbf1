/*
 * Answers Adjust requests. A request may select thousands of queues, so a chore deals with one run
 * or queue in each step. The reply waits until the adjustments have been saved.
 */
#include "daemon/admin/adjust.h"

#include <stdlib.h>

#include "base/text.h"
#include "daemon/admin/change.h"
#include "daemon/admin/evict.h"
#include "daemon/admin/selection.h"
#include "daemon/admin/status.h"
#include "daemon/connection/long_reply.h"
#include "daemon/sched/membership.h"
#include "daemon/state/adjustment_file.h"

struct pending_adjust {
    struct chore chore;
    struct save_waiter waiter;
    uint64_t tag;
    bool cancels;
    struct live_change change;
    struct selection selection;
    bool has_selected;
    size_t next;

    bool changed_any, described_a_queue;
    uint64_t cancelled;
    int first_error;
    struct reason first_refusal;
    struct long_reply reply;
};

static void add_refusal(struct pending_adjust *pending, const char *name, uint64_t id, int error,
                        const struct reason *why)
{
    Gpuarb__Adjusted part = GPUARB__ADJUSTED__INIT;
    struct reason named;
    char *text = named.text;

    if (!pending->first_error) {
        pending->first_error = error;
        pending->first_refusal = *why;
    }
    reason_set(&named, "%s (id %ju): %s", name, (uintmax_t)id, why->text);
    text_make_plain(named.text);
    part.refusals = &text;
    part.n_refusals = 1;
    long_reply_add(&pending->reply, &part.base);
}

static struct tenant_run *find_run(const struct daemon *daemon, uint64_t id)
{
    list_for_each (run, &daemon->runs, struct tenant_run, in_daemon)
        if (run->number == id)
            return run;
    return NULL;
}

/* A run that refuses the change takes its queues out of the selection. */
static void deselect_members(struct pending_adjust *pending, const struct tenant_run *run)
{
    for (size_t i = pending->next; i < pending->selection.count; i++) {
        struct selected *item = &pending->selection.items[i];
        const struct queue *queue = map_get(&run->daemon->queues, item->id);

        if (queue && queue->object.client->run == run)
            item->id = 0;
    }
}

static void adjust_run(struct pending_adjust *pending, struct tenant_run *run)
{
    Gpuarb__Adjusted part = GPUARB__ADJUSTED__INIT;
    Gpuarb__RunStatus *described;
    struct run_report report;
    struct reason why;
    int r = pending->cancels ? 0 : change_run(&pending->change, run, &why);

    if (r < 0) {
        add_refusal(pending, run->name, run->number, r, &why);
        deselect_members(pending, run);
        return;
    }
    pending->changed_any = true;
    described = status_describe_run(run, &report);
    part.runs = &described;
    part.n_runs = 1;
    long_reply_add(&pending->reply, &part.base);
}

static void adjust_queue(struct pending_adjust *pending, struct queue *queue, bool with_run)
{
    Gpuarb__Adjusted part = GPUARB__ADJUSTED__INIT;
    Gpuarb__QueueStatus *described;
    struct queue_report report;
    struct reason why;
    int r = 0;

    if (pending->cancels)
        pending->cancelled += arbiter_cancel_all(&queue->scheduled);
    else
        r = (with_run ? change_member : change_queue)(&pending->change, queue, &why);
    if (r < 0) {
        add_refusal(pending, queue->name, queue->object.id, r, &why);
        return;
    }
    described = status_describe_queue(queue, &report);
    part.queue = pending->described_a_queue ? NULL : described;
    part.queues = &described;
    part.n_queues = 1;
    long_reply_add(&pending->reply, &part.base);
    pending->changed_any = pending->described_a_queue = true;
}

static void reply_and_free(struct save_waiter *waiter, const char *failure)
{
    struct pending_adjust *pending = container_of(waiter, struct pending_adjust, waiter);
    Gpuarb__Adjusted part = GPUARB__ADJUSTED__INIT;
    struct reason unsaved;

    reason_set(&unsaved, "%s", failure);
    part.cancelled = pending->cancelled;
    part.unsaved = text_make_plain(unsaved.text);
    long_reply_add(&pending->reply, &part.base);
    if (pending->first_error && !pending->changed_any) {
        pending->reply.error = pending->first_error;
        pending->reply.why = pending->first_refusal;
    }
    client_pause(pending->reply.client, false);
    long_reply_end(&pending->reply, pending->tag, GPUARB__REPLY__BODY_ADJUSTED);
    free(pending->selection.items);
    free(pending);
}

static bool adjust_next(struct pending_adjust *pending)
{
    struct daemon *daemon = pending->reply.client->daemon;
    struct selected item;
    struct tenant_run *run;
    struct queue *queue;

    if (pending->next == pending->selection.count) {
        if (pending->changed_any && !pending->cancels)
            adjustments_save(daemon, &pending->waiter);
        else
            reply_and_free(&pending->waiter, "");
        return false;
    }
    item = pending->selection.items[pending->next++];
    run = item.kind == SELECTED_RUN ? find_run(daemon, item.id) : NULL;
    queue = item.id ? map_get(&daemon->queues, item.id) : NULL;
    if (run)
        adjust_run(pending, run);
    else if (queue && !queue->closed)
        adjust_queue(pending, queue, item.kind == SELECTED_WITH_RUN);
    return true;
}

static int read_action(struct pending_adjust *pending, const Gpuarb__Adjust *adjust,
                       struct reason *why)
{
    switch (adjust->action_case) {
    case GPUARB__ADJUST__ACTION_SET:
        return change_read_amendment(&pending->change, adjust->set, why);
    case GPUARB__ADJUST__ACTION_PAUSE:
        pending->change.pause = PAUSE_PAUSED;
        return 0;
    case GPUARB__ADJUST__ACTION_RESUME:
        pending->change.pause = PAUSE_RESUMED;
        return 0;
    case GPUARB__ADJUST__ACTION_CANCEL:
        pending->cancels = true;
        return 0;
    default:
        return fail(why, -EINVAL, "give one of set, pause, resume, cancel and evict");
    }
}

/* A gated process has no cap, weight or budget apart from its run's. */
static int widen_to_run(struct pending_adjust *pending, struct reason *why)
{
    struct selection *selection = &pending->selection;
    const struct queue *queue;

    if (selection->count != 1 || selection->items[0].kind != SELECTED_QUEUE)
        return 0;
    queue = map_get(&pending->change.client->daemon->queues, selection->items[0].id);
    if (!queue || !change_belongs_to_run(&pending->change, queue))
        return 0;
    return selection_begin_with_run(selection, queue->object.client->run->number, why) < 0
               ? -ENOMEM
               : REQUEST_UNFINISHED;
}

static int accept_selection(struct pending_adjust *pending, struct reason *why)
{
    const char *tenant = pending->selection.tenant;
    int r = *tenant ? change_tenant(&pending->change, tenant, why) : 0;

    if (r < 0)
        return r;
    pending->changed_any = r;
    if (!pending->changed_any && !pending->selection.count)
        return fail(why, -ENOENT, "tenant %s has no queues", tenant);
    return widen_to_run(pending, why);
}

static bool take_step(struct chore *chore)
{
    struct pending_adjust *pending = container_of(chore, struct pending_adjust, chore);
    int r;

    if (pending->has_selected)
        return adjust_next(pending);
    r = selection_continue(&pending->selection, &pending->reply.why);
    if (r == 0)
        r = accept_selection(pending, &pending->reply.why);
    pending->has_selected = r == 0;
    if (r >= 0)
        return true;
    pending->reply.error = r;
    reply_and_free(&pending->waiter, "");
    return false;
}

int adjust_handle_request(struct request *request)
{
    struct client *client = request->client;
    struct pending_adjust *pending;
    int r;

    if (request->message->adjust->action_case == GPUARB__ADJUST__ACTION_EVICT)
        return evict_handle_request(request);
    pending = calloc(1, sizeof(*pending));
    if (!pending)
        return fail_no_memory(&request->why);
    pending->tag = request->tag;
    pending->change.client = client;
    pending->waiter.saved = reply_and_free;
    r = selection_begin(request, &pending->selection);
    if (r == 0)
        r = read_action(pending, request->message->adjust, &request->why);
    if (r < 0) {
        free(pending->selection.items);
        free(pending);
        return r;
    }
    long_reply_begin(&pending->reply, client);
    client_pause(client, true);
    chore_start(&pending->chore, client->tenant, take_step);
    return 0;
}
