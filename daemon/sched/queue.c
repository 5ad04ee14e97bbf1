#include "daemon/sched/queue.h"

#include <stdio.h>

#include "daemon/hosted/worker.h"
#include "daemon/lease/lease_paged.h"
#include "daemon/lease/lease_socket.h"
#include "daemon/lease/program_runner.h"
#include "daemon/sched/polling.h"
#include "daemon/state/device.h"

Gpuarb__Granted *queue_describe_granted(struct queue *queue, struct granted_report *report)
{
    Gpuarb__Granted *granted = &report->message;

    report->cus = arbiter_cus(&queue->scheduled);
    gpuarb__granted__init(granted);
    granted->queue = queue->object.id;
    granted->device = queue->device->index;
    granted->cu_mask = cu_set_to_message(&report->cus, &report->mask);
    granted->timeout_ns = queue->terms.contract.timeout_ns;
    granted->warning = queue->warning.text;
    if (queue->terms.overlap_is_automatic && !*granted->warning)
        granted->warning = "it is bound by its own launches, so lower work runs beside it; "
                           "--no-overlap would hold that work";
    return granted;
}

static void announce_queue(struct object *object)
{
    Gpuarb__Reply reply = GPUARB__REPLY__INIT;
    struct granted_report granted;

    reply.tag = object->tag;
    reply.body_case = GPUARB__REPLY__BODY_QUEUE;
    reply.queue = queue_describe_granted((struct queue *)object, &granted);
    client_send(object->client, &reply);
}

static void close_queue(struct object *object)
{
    struct queue *queue = (struct queue *)object;

    if (queue->lease && queue->lease->link->closing)
        queue->lease->link->closing(queue->lease);
    queue->closed = true;
    polling_update(queue);
    arbiter_close_queue(&queue->scheduled);
}

static void destroy_queue(struct object *object)
{
    struct queue *queue = (struct queue *)object;

    if (queue->admitted) {
        arbiter_remove_queue(&queue->scheduled);
        list_remove(&queue->in_runner);
    }
    if (queue->runner && !object->worker)
        program_runner_unref(queue->runner);
    if (queue->lease)
        lease_queue_free(queue->lease);
    map_remove(&object->client->daemon->queues, object->id);
    notes_forget(&queue->notes);
}

static const struct object_type queue_type = {
    .name = "queue",
    .quota = QUOTA_QUEUES,
    .destroy = destroy_queue,
    .announce = announce_queue,
    .close = close_queue,
};

int queue_find_any(struct request *request, uint64_t handle, struct queue **queue)
{
    struct object *object;
    int r = object_find(request->client, handle, &queue_type, NULL, &object, &request->why);

    if (r == 0)
        *queue = (struct queue *)object;
    return r;
}

int queue_find(struct request *request, uint64_t handle, struct queue **queue)
{
    int r = queue_find_any(request, handle, queue);

    if (r == 0 && (*queue)->lease)
        return fail(&request->why, -EINVAL,
                    "queue \"%s\" is for leases, and has no worker to hold jobs, memory or modules",
                    (*queue)->name);
    return r;
}

void queue_count_job(struct queue *queue, enum outcome outcome, int64_t wait_ns, int64_t run_ns)
{
    struct tenant_stats *stats = queue->object.client->tenant->stats;

    job_counts_add(&queue->counts, outcome, wait_ns, run_ns);
    job_counts_add(&stats->on_device[queue->device->index].counts, outcome, wait_ns, run_ns);
    if (ran_to_end(outcome)) {
        histogram_add(&queue->wait, wait_ns);
        histogram_add(&queue->gpu, run_ns);
    }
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

static void adopt_terms(struct queue *queue, const struct terms *terms,
                        const struct reason *warning)
{
    queue->terms = *terms;
    polling_update(queue);
    notes_forget(&queue->notes);
    queue->warning = *warning;
    if (queue->object.worker)
        worker_warn_of_crowding(queue->object.worker, &queue->warning);
}

int queue_amend(struct queue *queue, const struct terms *terms, struct reason *why)
{
    int r = arbiter_amend_queue(&queue->scheduled, &terms->contract, why);

    if (r < 0)
        return r;
    adopt_terms(queue, terms, why);
    queue_update_overlap(queue);
    return 0;
}

/* A deadline or a period says that the tail matters more than the neighbour does. */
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
    if (arbiter_amend_queue(&queue->scheduled, &terms.contract, &why) < 0)
        return;
    queue->terms = terms;
    notes_forget(&queue->notes);
}

static int admit(struct queue *queue, const struct terms *terms, struct reason *why)
{
    struct client *client = queue->object.client;
    struct worker *worker = queue->object.worker;
    int r;

    queue->runner = worker ? &worker->runner : program_runner_for(client, queue->device);
    if (!queue->runner || map_put(&client->daemon->queues, queue->object.id, queue) < 0)
        return fail_no_memory(why);
    queue->scheduled = (struct arbiter_queue){
        .id = queue->object.id,
        .context = &queue->runner->scheduled,
        .name = queue->name,
        .tenant = &client->tenant->on_device[queue->device->index],
        .own_context = !worker,
    };
    r = arbiter_open_queue(&queue->device->arbiter, &queue->scheduled, &terms->contract, why);
    if (r < 0)
        return r;
    queue->admitted = true;
    list_append(&queue->runner->queues, &queue->in_runner);
    adopt_terms(queue, terms, why);
    if (worker) {
        arbiter_suspend(&queue->scheduled, worker->state != WORKER_READY);
        arbiter_stall(&queue->scheduled, worker_is_silent(worker));
    } else if (queue->lease->link->opened) {
        queue->lease->link->opened(queue->lease);
    }
    return 0;
}

static int create_queue(struct request *request, struct device *device, bool hosted,
                        struct queue **queue)
{
    struct worker *worker = NULL;
    struct object *object;
    int r = hosted ? worker_for(request->client, device, &worker, &request->why) : 0;

    if (r < 0)
        return r;
    r = object_new(request, &queue_type, sizeof(**queue), worker, &object);
    if (worker)
        worker_unref(worker);
    if (r == 0)
        *queue = (struct queue *)object;
    return r;
}

static int attach_runner(struct request *request, struct queue *queue, Gpuarb__Runner runner)
{
    bool paged = request->message->body_case == GPUARB__REQUEST__BODY_OPEN_PAGED;

    if (runner == GPUARB__RUNNER__RUNNER_WORKER)
        return paged ? fail(&request->why, -EINVAL, "a worker's queue takes no lease page") : 0;
    if (paged)
        return paged_lease_attach(queue, request->fd, &request->why);
    if (runner == GPUARB__RUNNER__RUNNER_GATE)
        return fail(&request->why, -EINVAL, "a gated queue needs a lease page");
    return socket_lease_attach(queue, &request->why);
}

/* Without a link, the request says how its jobs are run. The handle may yet come to nothing. */
static int open_queue(struct request *request, const Gpuarb__Contract *contract,
                      const struct lease_link *link, size_t size, uint64_t *handle)
{
    char name[NAME_MAX_BYTES + 1];
    struct device *device;
    struct queue *queue;
    struct terms terms;
    int r = request_copy_name(name, contract->name, &request->why);

    if (r == 0)
        r = terms_read(request->client, contract, NULL, &terms, &request->why);
    if (r == 0)
        r = device_find_allowed(request->client->daemon, request->client->rule, contract->device,
                                &device, &request->why);
    if (r == 0)
        r = create_queue(request, device, terms.runner == GPUARB__RUNNER__RUNNER_WORKER, &queue);
    if (r != 0)
        return r;

    *handle = queue->object.id;
    queue->device = device;
    list_init(&queue->in_auto_polled);
    if (*name)
        snprintf(queue->name, sizeof(queue->name), "%s", name);
    else
        snprintf(queue->name, sizeof(queue->name), "queue-%ju", (uintmax_t)queue->object.id);
    snprintf(queue->device_name, sizeof(queue->device_name), "%s", contract->device);
    if (link)
        r = lease_queue_new(queue, link, size) ? 0 : fail_no_memory(&request->why);
    else
        r = attach_runner(request, queue, terms.runner);
    if (r == 0)
        r = admit(queue, &terms, &request->why);
    if (r < 0)
        object_unref(&queue->object);
    else
        object_offer(&queue->object, queue->lease ? NULL : queue->object.worker->builtins);
    return r;
}

int handle_open_queue(struct request *request)
{
    uint64_t handle;

    return open_queue(request, request->message->open_queue /* or open_paged */, NULL, 0, &handle);
}

int queue_open_linked(struct client *client, const Gpuarb__Contract *contract,
                      const struct lease_link *link, size_t size, struct queue **queue,
                      struct reason *why)
{
    struct request request = { .client = client, .fd = -1 };
    uint64_t handle;
    int r = open_queue(&request, contract, link, size, &handle);

    *why = request.why;
    if (r != 0)
        return r;
    *queue = map_get(&client->objects, handle);
    return *queue ? 0 : fail_no_memory(why);
}
