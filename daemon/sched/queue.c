#include "daemon/sched/queue.h"

#include <stdio.h>

#include "base/spin.h"
#include "daemon/connection/client_class.h"
#include "daemon/sched/class_terms.h"
#include "daemon/sched/membership.h"

/*
 * Polling decides for which queues the daemon and the workers spin instead of sleeping. A queue
 * with busy_poll is always polled. Any other queue is polled for a while after it releases an
 * urgent job while lower work is running. The lower work keeps the daemon and the worker awake much
 * of the time anyway, so polling costs little, and it saves the next urgent job three wake-ups.
 */

/* Call this after the queue's terms have changed, or the queue has closed. */
static void polling_update(struct queue *queue)
{
    struct object *object = &queue->object;
    bool was = queue->polled, was_busy = queue->busy_polled;
    unsigned change;

    if (queue->closed)
        list_remove(&queue->in_auto_polled);
    queue->busy_polled = !queue->closed && queue->terms.contract.busy_poll;
    queue->polled = queue->busy_polled || list_linked(&queue->in_auto_polled);
    change = (unsigned)(queue->polled - was);
    object->client->polled_queues += change;
    object->client->daemon->polled_queues += change;
    if (change || queue->busy_polled != was_busy) {
        queue->runner->polled_queues += change;
        queue->runner->busy_polled_queues += (unsigned)(queue->busy_polled - was_busy);
        queue->runner->ops->configure(queue->runner);
    }
}

void polling_note_release(struct queue *queue, int32_t priority, int64_t now)
{
    struct client *client = queue->object.client;
    struct daemon *daemon = client->daemon;

    if (priority <= 0 || !daemon->config->auto_poll || queue->terms.contract.busy_poll ||
        !client_may_have(client, TERM_BUSY_POLL) ||
        !arbiter_runs_lower(&queue->device->arbiter, priority))
        return;
    queue->auto_polled_until_ns = now + AUTO_POLL_NS;
    list_move_to_end(&daemon->auto_polled, &queue->in_auto_polled);
    if (queue->polled)
        return;
    polling_update(queue);
    if (client->rings.memory)
        ring_pair_populate(&client->rings);
}

int64_t polling_expire(struct daemon *daemon)
{
    struct queue *oldest;

    while ((oldest = list_first(&daemon->auto_polled, struct queue, in_auto_polled))) {
        if (clock_now() < oldest->auto_polled_until_ns)
            return oldest->auto_polled_until_ns;
        list_remove(&oldest->in_auto_polled);
        polling_update(oldest);
    }
    return NEVER;
}

Gpuarb__Granted *queue_describe_granted(struct queue *queue, struct granted_report *report)
{
    Gpuarb__Granted *granted = &report->message;

    report->cus = arbiter_cus(&queue->scheduled);
    gpuarb__granted__init(granted);
    granted->queue = queue->object.id;
    granted->device = queue->device->index;
    granted->cu_mask = cu_set_to_message(&report->cus, &report->mask);
    granted->timeout_ns = queue->terms.contract.timeout_ns;
    granted->busy_poll = queue->terms.contract.busy_poll;
    granted->warning = queue->warning.text;
    if (queue->terms.overlap_is_automatic && !*granted->warning)
        granted->warning = "it is bound by its own launches, so lower work runs beside it; "
                           "--no-overlap would hold that work";
    return granted;
}

static void announce_queue(struct object *object)
{
    struct granted_report granted;

    client_send(object->client,
                REPLY(object->tag, QUEUE,
                      .queue = queue_describe_granted((struct queue *)object, &granted)));
}

static void close_queue(struct object *object)
{
    struct queue *queue = (struct queue *)object;

    queue->scheduled.abandoned = object->client->dropped;
    if (queue->runner->ops->close)
        queue->runner->ops->close(queue);
    queue->closed = true;
    if (object->client->run)
        object->client->run->open_queues--;
    queue_drop_adjustment(queue);
    polling_update(queue);
    arbiter_close_queue(&queue->scheduled);
}

static void destroy_queue(struct object *object)
{
    struct queue *queue = (struct queue *)object;

    if (queue->runner) {
        arbiter_remove_queue(&queue->scheduled);
        list_remove(&queue->in_runner);
        queue->runner->ops->detach(queue);
    }
    run_unref(queue->class_run);
    run_unref(object->client->run);
    queue_drop_adjustment(queue);
    usage_meter_close(&queue->meter);
    map_remove(&object->client->daemon->queues, object->id);
    tree_remove(&object->client->daemon->ordered_queues, &queue->in_order);
    notes_forget(&queue->notes);
}

static const struct object_type queue_type = {
    .name = "queue",
    .quota = QUOTA_QUEUES,
    .destroy = destroy_queue,
    .announce = announce_queue,
    .close = close_queue,
};

int queue_find(struct request *request, uint64_t handle, struct queue **queue)
{
    struct object *object;
    int r = object_find(request->client, handle, &queue_type, &object, &request->why);

    if (r == 0)
        *queue = (struct queue *)object;
    return r;
}

struct queue *queue_after(const struct daemon *daemon, uint64_t id)
{
    const struct tree_key next = { .major = (int64_t)id + 1 };

    return tree_item(tree_first_from(&daemon->ordered_queues, next), struct queue, in_order);
}

char *queue_name_for(const struct client *client, uint64_t id)
{
    struct queue *queue = map_get(&client->daemon->queues, id);

    if (!queue)
        return "(a closed queue)";
    if (!client_oversees(client, queue->object.client->tenant))
        return "(another tenant)";
    return queue->name;
}

static void note_new_terms(struct queue *queue, const struct reason *warning)
{
    polling_update(queue);
    notes_forget(&queue->notes);
    queue->warning = *warning;
    if (queue->runner->ops->take_terms)
        queue->runner->ops->take_terms(queue);
}

static int amend_in_arbiter(struct queue *queue, const struct terms *terms, struct reason *why)
{
    const struct contract own = queue_own_terms(queue, terms);
    int r = contract_check(&terms->contract, why);

    return r < 0 ? r : arbiter_amend_queue(&queue->scheduled, &own, why);
}

int queue_amend(struct queue *queue, const struct terms *terms, struct reason *why)
{
    int r = amend_in_arbiter(queue, terms, why);

    if (r < 0)
        return r;
    queue->terms = *terms;
    note_new_terms(queue, why);
    queue_update_overlap(queue);
    return 0;
}

/*
 * A queue with a deadline or a period wants low tail latency, so it never overlaps unless it asks.
 */
static bool may_overlap_unasked(const struct queue *queue)
{
    const struct contract *contract = &queue->terms.contract;

    return !queue->terms.overlap_is_settled && !contract->deadline_ns && !contract->period_ns &&
           policy_enforces_ranks(queue->device->arbiter.settings.policy);
}

void queue_update_overlap(struct queue *queue)
{
    bool wanted = queue->launch_bound && may_overlap_unasked(queue);
    struct terms terms;
    struct reason why;

    if (wanted ? queue->terms.contract.overlap : !queue->terms.overlap_is_automatic)
        return;
    terms = queue->terms;
    terms.contract.overlap = terms.overlap_is_automatic = wanted;
    if (amend_in_arbiter(queue, &terms, &why) < 0)
        return;
    queue->terms = terms;
    notes_forget(&queue->notes);
}

int queue_new(struct request *request, const Gpuarb__Contract *contract, size_t size,
              struct queue **created)
{
    struct client *client = request->client;
    char name[NAME_MAX_BYTES + 1];
    struct object *object;
    struct device *device;
    struct queue *queue;
    int r = client_copy_name(name, contract->name, &request->why);

    if (r == 0)
        r = device_find_allowed(client->daemon, client->rule, contract->device, &device,
                                &request->why);
    if (r == 0)
        r = object_new(request, &queue_type, size, &object);
    if (r != 0)
        return r;

    queue = *created = (struct queue *)object;
    queue->device = device;
    if (client->run)
        run_ref(client->run);
    list_init(&queue->in_auto_polled);
    if (!*name && contract->runner == GPUARB__RUNNER__RUNNER_GATE)
        memcpy(name, *client->written.name ? client->written.name : client->name, sizeof(name));
    if (*name)
        snprintf(queue->name, sizeof(queue->name), "%s", name);
    else
        snprintf(queue->name, sizeof(queue->name), "queue-%ju", (uintmax_t)object->id);
    snprintf(queue->device_name, sizeof(queue->device_name), "%s", contract->device);
    r = queue_take_terms(queue, contract, &request->why);
    if (r != 0)
        object_unref(object);
    return r;
}

/* A lenient queue goes without the reserved time that does not fit. */
static int open_in_arbiter(struct queue *queue, struct reason *why)
{
    static const struct contract none;
    struct contract own = queue_own_terms(queue, &queue->terms);
    int r = arbiter_open_queue(&queue->device->arbiter, &queue->scheduled, &own, why);

    if (r == 0 || !queue->terms.lenient)
        return r;
    reason_set(&queue->warning, "%s; going on with less", why->text);
    terms_copy(&queue->terms.contract, &none, terms_needing_permission());
    own = queue_own_terms(queue, &queue->terms);
    return arbiter_open_queue(&queue->device->arbiter, &queue->scheduled, &own, why);
}

int queue_admit(struct queue *queue, struct runner *runner, struct reason *why)
{
    struct client *client = queue->object.client;
    struct arbiter_queue *scheduled = &queue->scheduled;
    int r;

    if (map_put(&client->daemon->queues, queue->object.id, queue) < 0)
        return fail_no_memory(why);
    usage_meter_open(&queue->meter, &queue->object, queue->name, queue->device->index);
    scheduled->id = queue->object.id;
    scheduled->context = &runner->scheduled;
    scheduled->name = queue->name;
    scheduled->tenant = &client->tenant->on_device[queue->device->index];
    r = queue_find_group(queue, why);
    if (r == 0)
        r = open_in_arbiter(queue, why);
    if (r < 0)
        return r;
    queue_join_class(queue);
    if (queue->warning.text[0])
        *why = queue->warning;
    queue->runner = runner;
    list_append(&runner->queues, &queue->in_runner);
    tree_insert(&client->daemon->ordered_queues, &queue->in_order,
                (struct tree_key){ .major = (int64_t)queue->object.id });
    queue_note_admitted(queue);
    runner->ops->attach(queue);
    note_new_terms(queue, why);
    return 0;
}
