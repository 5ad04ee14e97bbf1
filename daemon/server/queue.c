#include "daemon/server/queue.h"

#include <stdio.h>

#include "daemon/server/terms.h"
#include "daemon/server/worker_link.h"

Gpuarb__CuMask *describe_cus(struct cu_set *cus, Gpuarb__CuMask *mask)
{
    *mask = (Gpuarb__CuMask)GPUARB__CU_MASK__INIT;
    mask->words = cus->words;
    mask->n_words = cu_set_word_count(cus);
    return mask;
}

void describe_contract(struct queue *queue, Gpuarb__Contract *asked, Gpuarb__CuMask *mask)
{
    *asked = (Gpuarb__Contract)GPUARB__CONTRACT__INIT;
    asked->name = queue->name;
    asked->device = queue->device_name;
    asked->priority = queue->scheduled.priority;
    asked->deadline_ns = queue->deadline_ns;
    asked->on_late =
        queue->scheduled.skip_late ? GPUARB__ON_LATE__ON_LATE_SKIP : GPUARB__ON_LATE__ON_LATE_RUN;
    asked->cus = queue->cu_count;
    asked->cu_mask = queue->has_mask ? describe_cus(&queue->cus, mask) : NULL;
    asked->out_of_order = queue->scheduled.out_of_order;
    asked->busy_poll = queue->busy_poll;
    asked->timeout_ns = queue->timeout_ns;
}

void describe_granted(struct queue *queue, Gpuarb__Granted *granted, Gpuarb__CuMask *mask)
{
    *granted = (Gpuarb__Granted)GPUARB__GRANTED__INIT;
    granted->queue = queue->object.id;
    granted->device = queue->object.worker->device->index;
    granted->cu_mask = describe_cus(&queue->cus, mask);
    granted->timeout_ns = queue->scheduled.timeout_ns;
    granted->warning = queue->warning.text;
}

static void announce_queue(struct object *object)
{
    Gpuarb__Reply reply = GPUARB__REPLY__INIT;
    Gpuarb__Granted granted;
    Gpuarb__CuMask mask;

    describe_granted((struct queue *)object, &granted, &mask);
    reply.tag = object->tag;
    reply.body_case = GPUARB__REPLY__BODY_QUEUE;
    reply.queue = &granted;
    client_send(object->client, &reply);
}

static void count_busy_poll(struct queue *queue, int change)
{
    struct object *object = &queue->object;

    if (!queue->busy_poll)
        return;
    object->client->busy_poll_queues += (unsigned)change;
    object->client->server->busy_poll_queues += (unsigned)change;
    object->worker->busy_poll_queues += (unsigned)change;
    send_settings(object->worker);
}

static void close_queue(struct object *object)
{
    struct queue *queue = (struct queue *)object;

    queue->closed = true;
    count_busy_poll(queue, -1);
    cu_usage_remove(&object->worker->device->cu_usage, &queue->cus);
    arbiter_close_queue(&queue->scheduled);
}

static void destroy_queue(struct object *object)
{
    struct queue *queue = (struct queue *)object;

    arbiter_remove_queue(&queue->scheduled);
    list_remove(&queue->in_worker);
    map_remove(&object->client->server->queues, object->id);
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
    int r = object_find(request->client, handle, &queue_type, NULL, &object, &request->why);

    if (r == 0)
        *queue = (struct queue *)object;
    return r;
}

static int check_contract(const struct client *client, const Gpuarb__Contract *contract,
                          struct reason *why)
{
    int r = check_priority(client, contract->priority, why);

    if (r == 0)
        r = check_duration("deadline", contract->deadline_ns, DEADLINE_MAX_NS, why);
    if (r == 0)
        r = check_duration("timeout", contract->timeout_ns, client->server->config->max_timeout_ns,
                           why);
    if (r < 0)
        return r;
    if (contract->on_late != GPUARB__ON_LATE__ON_LATE_RUN &&
        contract->on_late != GPUARB__ON_LATE__ON_LATE_SKIP)
        return fail(why, -EINVAL, "on_late %d is neither run nor skip", contract->on_late);
    if (contract->busy_poll && !client->rule->busy_poll && !client->administers)
        return fail(why, -EPERM, "busy_poll needs a rule that allows it to uid %u", client->uid);
    return 0;
}

/* From here on its close and destroy can undo it. */
static void enrol(struct queue *queue, const Gpuarb__Contract *contract)
{
    struct worker *worker = queue->object.worker;

    snprintf(queue->device_name, sizeof(queue->device_name), "%s", contract->device);
    queue->deadline_ns = contract->deadline_ns;
    queue->timeout_ns = contract->timeout_ns;
    queue->cu_count = contract->cus;
    queue->has_mask = contract->cu_mask;
    queue->busy_poll = contract->busy_poll;
    queue->scheduled = (struct arbiter_queue){
        .id = queue->object.id,
        .context = worker->id,
        .priority = contract->priority,
        .out_of_order = contract->out_of_order,
        .skip_late = contract->on_late == GPUARB__ON_LATE__ON_LATE_SKIP,
        .timeout_ns = contract->timeout_ns ? contract->timeout_ns
                                           : worker->server->config->default_timeout_ns,
    };
    arbiter_add_queue(&worker->device->arbiter, &queue->scheduled);
    arbiter_suspend(&queue->scheduled, worker->state != WORKER_READY);
    list_append(&worker->queues, &queue->in_worker);
    cu_usage_add(&worker->device->cu_usage, &queue->cus);
    count_busy_poll(queue, +1);
}

static int create_queue(struct request *request, struct device *device, struct queue **queue)
{
    struct worker *worker;
    struct object *object;
    int r = worker_for(request->client, device, &worker, &request->why);

    if (r < 0)
        return r;
    r = object_new(request, &queue_type, sizeof(**queue), worker, &object);
    worker_unref(worker);
    if (r == 0)
        *queue = (struct queue *)object;
    return r;
}

int handle_open_queue(struct request *request)
{
    const Gpuarb__Contract *contract = request->message->open_queue;
    struct server *server = request->client->server;
    char name[NAME_MAX_BYTES + 1];
    struct device *device;
    struct queue *queue;
    struct cu_set cus;
    int r = copy_name(name, contract->name, &request->why);

    if (r == 0)
        r = check_contract(request->client, contract, &request->why);
    if (r == 0)
        r = device_find(server, contract->device, &device, &request->why);
    if (r != 0)
        return r;
    cus = device->all_cus;
    r = choose_cus(device, contract->cus, contract->cu_mask, &cus, &request->why);
    if (r == 0)
        r = create_queue(request, device, &queue);
    if (r != 0)
        return r;

    if (*name)
        snprintf(queue->name, sizeof(queue->name), "%s", name);
    else
        snprintf(queue->name, sizeof(queue->name), "queue-%ju", (uintmax_t)queue->object.id);
    queue->cus = cus;
    queue->warning = request->why;
    worker_warn_of_crowding(queue->object.worker, &queue->warning);
    enrol(queue, contract);
    if (map_put(&server->queues, queue->object.id, queue) < 0) {
        object_release(&queue->object);
        return fail_no_memory(&request->why);
    }
    object_offer(&queue->object, queue->object.worker->builtins);
    return 0;
}
