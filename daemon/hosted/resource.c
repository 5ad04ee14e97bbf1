#include "daemon/hosted/resource.h"

#include <stdlib.h>
#include <string.h>

#include "base/closer.h"
#include "daemon/hosted/room.h"

/* Slab addresses wrap around after this many bytes. An address is only a hint to the driver. */
#define ADDRESS_RANGE (4096 * GIB)

/* This is far from where drivers and libraries map memory, so a restarted worker finds it free. */
#define FIRST_ADDRESS UINT64_C(0x500000000000)

/* A module's image stays in host memory, so it is charged like a pinned buffer. */
static enum quota quota_of(enum resource_kind kind)
{
    return kind == RESOURCE_SLAB ? QUOTA_DEVICE_MEMORY : QUOTA_PINNED_MEMORY;
}

static struct resource *create(struct worker *worker, uint64_t id, enum resource_kind kind, int fd,
                               uint64_t bytes)
{
    struct resource *resource = malloc(sizeof(*resource));

    if (!resource)
        return NULL;
    *resource = (struct resource){ worker, .id = id, .kind = kind, .fd = fd, .bytes = bytes };
    list_init(&resource->waiters);
    list_append(&worker->resources, &resource->in_worker);
    list_append(&worker->resource_ops, &resource->in_resource_ops);
    return resource;
}

/* The tenant is not charged for the table of built-in kernels. */
static void forget_kernels(struct resource *resource)
{
    if (resource->id != BUILTIN_MODULE)
        quota_refund(resource->tenant, QUOTA_JOB_MEMORY, resource->kernels.bytes);
    kernel_table_clear(&resource->kernels);
}

static void destroy(struct resource *resource)
{
    list_remove(&resource->in_worker);
    list_remove(&resource->in_resource_ops);
    forget_kernels(resource);
    if (resource->tenant)
        tenant_unref(resource->tenant);
    free(resource);
}

int resources_init(struct worker *worker)
{
    list_init(&worker->resources);
    list_init(&worker->resource_ops);
    pool_init(&worker->pool);
    worker->builtins = create(worker, BUILTIN_MODULE, RESOURCE_MODULE, -1, 0);
    return worker->builtins ? 0 : -ENOMEM;
}

void resources_destroy(struct worker *worker)
{
    resources_shed_slabs(worker, 0);
    destroy(worker->builtins);
}

int resource_new(const struct queue *asker, enum resource_kind kind, int fd, uint64_t bytes,
                 struct resource **resource, struct reason *why)
{
    struct worker *worker = worker_of(asker);
    struct tenant *tenant = asker->object.client->tenant;
    int r = quota_check(tenant, QUOTA_DESCRIPTORS, 1, why);

    if (r == 0)
        r = quota_check(tenant, quota_of(kind), bytes, why);
    if (r < 0)
        return r;
    *resource = create(worker, daemon_new_id(worker->daemon), kind, fd, bytes);
    if (!*resource)
        return fail_no_memory(why);
    quota_charge(tenant, quota_of(kind), bytes);
    quota_charge(tenant, QUOTA_DESCRIPTORS, 1);
    (*resource)->tenant = tenant_ref(tenant);
    (*resource)->priority = asker->terms.contract.priority;
    if (kind == RESOURCE_SLAB) {
        (*resource)->address = FIRST_ADDRESS + worker->addresses_used % ADDRESS_RANGE;
        worker->addresses_used += bytes;
        usage_meter_hold(&(*resource)->meter, &asker->meter, bytes);
    }
    worker->pinned_bytes += kind == RESOURCE_HOST ? bytes : 0;
    resources_send_op(worker);
    return 0;
}

void resource_await(struct resource *resource, struct object *object)
{
    if (resource->ever_attached) {
        object_settle(object, 0, NULL);
        return;
    }
    list_append(&resource->waiters, &object->in_waiters);
    worker_demand(resource->worker);
}

void resource_drop(struct resource *resource)
{
    struct worker *worker = resource->worker;

    usage_meter_close(&resource->meter);
    quota_refund(resource->tenant, quota_of(resource->kind), resource->bytes);
    quota_refund(resource->tenant, QUOTA_DESCRIPTORS, 1);
    worker->pinned_bytes -= resource->kind == RESOURCE_HOST ? resource->bytes : 0;
    close_later(resource->fd);
    resource->fd = -1;
    resource->dropped = true;
    if (resource == worker->resource_in_flight)
        return;
    if (resource->attached) {
        list_append(&worker->resource_ops, &resource->in_resource_ops);
        resources_send_op(worker);
    } else {
        destroy(resource);
        worker_check_ready(worker);
    }
}

void resources_shed_slabs(struct worker *worker, uint64_t keep_bytes)
{
    struct slab *slab;

    while ((slab = pool_shed_slab(&worker->pool, keep_bytes)))
        resource_drop(container_of(slab, struct resource, slab));
}

void resources_abandon_slabs(struct worker *worker, uint64_t process_id)
{
    list_for_each (resource, &worker->resources, struct resource, in_worker)
        if (resource->kind == RESOURCE_SLAB && !resource->dropped &&
            resource->slab.owner == process_id)
            pool_abandon_slab(&worker->pool, &resource->slab);
    resources_shed_slabs(worker, UINT64_MAX);
}

/* While the worker waits for room it only detaches, which makes room too. */
static struct resource *next_op(struct worker *worker)
{
    list_for_each (resource, &worker->resource_ops, struct resource, in_resource_ops)
        if (resource->dropped || !worker_awaits_room(worker))
            return resource;
    return NULL;
}

/*
 * Sends the next attach or detach. Only one is in flight at a time, so the socket never fills, and
 * a crash of the worker can be attributed to a resource.
 */
void resources_send_op(struct worker *worker)
{
    struct resource *resource = next_op(worker);
    struct reason why = { "" }; /* stays empty if the worker died; its exit gives the reason */
    struct order order;
    int r;

    if (!resource || worker->resource_in_flight || !worker_is_open(worker))
        return;
    order = (struct order){
        .kind = resource->dropped ? ORDER_DETACH : ORDER_ATTACH,
        .resource = { resource->id, resource->kind, resource->bytes, resource->address,
                      resource->priority },
    };
    r = packet_send(worker->process->child.socket, &order, sizeof(order), resource->fd);
    if (r < 0) {
        if (r != -EPIPE && r != -ECONNRESET)
            reason_set(&why, "gpuarbd cannot reach the worker: %s", strerror(-r));
        worker_kill(worker, &why);
        return;
    }
    list_remove(&resource->in_resource_ops);
    worker->resource_in_flight = resource;
    worker->process->refusal = 0;
    worker_watch(worker);
}

/*
 * If the kernel table is too large, the module is refused once the worker has finished reporting
 * its kernels. The worker is not killed.
 */
int resources_take_kernel(struct worker *worker, const struct report *report, size_t size)
{
    struct worker_process *process = worker->process;
    struct resource *resource = worker->resource_in_flight;
    size_t before;
    int r;

    if (!resource || resource->kind != RESOURCE_MODULE)
        return -EPROTO;
    if (resource->ever_attached || process->refusal)
        return 0;
    before = resource->kernels.bytes;
    r = kernel_table_add(&resource->kernels, report, size, &process->why_refused);
    if (r == -EPROTO)
        return r;
    if (r == 0 && resource->id != BUILTIN_MODULE) {
        size_t added = resource->kernels.bytes - before;

        r = quota_check(resource->tenant, QUOTA_JOB_MEMORY, added, &process->why_refused);
        quota_charge(resource->tenant, QUOTA_JOB_MEMORY, added);
    }
    process->refusal = r;
    return 0;
}

/* Settling the last waiter may free the resource, so the waiters first move to a local list. */
static void settle_waiters(struct resource *resource, int result, const struct reason *why)
{
    struct list waiters;
    struct object *object;

    list_init(&waiters);
    while ((object = list_pop(&resource->waiters, struct object, in_waiters)))
        list_append(&waiters, &object->in_waiters);
    while ((object = list_pop(&waiters, struct object, in_waiters)))
        object_settle(object, result, why);
}

static void lose(struct resource *resource, int error, const struct reason *why)
{
    struct worker *worker = resource->worker;

    resource->lost = true;
    list_remove(&resource->in_resource_ops);
    if (resource->kind == RESOURCE_SLAB)
        pool_retire_slab(&worker->pool, &resource->slab);
    settle_waiters(resource, error, why);
}

static void refuse(struct resource *resource, int error, const struct reason *why)
{
    if (resource->id == BUILTIN_MODULE)
        worker_opened(resource->worker, error, why);
    else
        lose(resource, error, why);
}

/* Handles the first successful attach of a resource, by any of the worker's processes. */
static void take_first_attach(struct resource *resource, const struct report *report,
                              struct packet_fds *fds)
{
    const struct worker_process *process = resource->worker->process;

    if (process->refusal) {
        refuse(resource, process->refusal, &process->why_refused);
        return;
    }
    if (process_fds_ran_out(fds)) {
        refuse(resource, -EMFILE, &(struct reason){ OUT_OF_DESCRIPTORS });
        return;
    }
    if (resource->kind == RESOURCE_SLAB) {
        resource->address = report->done.address;
        resource->fd = fds->count ? fds->fds[--fds->count] : -1;
    }
    resource->ever_attached = true;
    kernel_table_sort(&resource->kernels);
    settle_waiters(resource, 0, NULL);
}

/* The built-in kernels need no such retry, because their failure starts the worker again. */
static bool may_fit_later(const struct resource *resource, int result)
{
    return result == -ENOMEM && resource->kind != RESOURCE_HOST && resource->id != BUILTIN_MODULE &&
           worker_await_room(resource->worker, resource->bytes);
}

int resources_take_answer(struct worker *worker, const struct report *report,
                          struct packet_fds *fds)
{
    struct resource *resource = worker->resource_in_flight;
    int result = report->done.result;

    if (!resource)
        return -EPROTO;
    worker->resource_in_flight = NULL;
    if (!resource->attached && (result != -ENOMEM || resource->dropped))
        worker_stop_asking(worker);
    /* An operation on a resource that was already attached was a detach. */
    resource->attached = !resource->attached && result == 0;
    resource->crashes = 0;
    if (resource->dropped && resource->attached) /* it was dropped while being attached */
        list_append(&worker->resource_ops, &resource->in_resource_ops);
    else if (resource->dropped)
        destroy(resource);
    else if (may_fit_later(resource, result))
        list_insert_before(worker->resource_ops.next, &resource->in_resource_ops);
    else if (result < 0)
        refuse(resource, result, &report->done.why);
    else if (!resource->ever_attached)
        take_first_attach(resource, report, fds);
    worker_check_ready(worker);
    worker_watch(worker);
    resources_send_op(worker);
    return 0;
}

bool resources_restoring(struct worker *worker)
{
    const struct resource *next = worker->resource_in_flight;

    if (next && next->ever_attached && !next->attached)
        return true;
    list_for_each (resource, &worker->resource_ops, struct resource, in_resource_ops)
        if (resource->ever_attached && !resource->attached)
            return true;
    return !worker->builtins->attached;
}

/* Losing one resource can free others, so this pops from the list and keeps no iterator. */
static void lose_marked(struct list *to_lose, int error, const struct reason *why)
{
    struct resource *resource;

    while ((resource = list_pop(to_lose, struct resource, in_resource_ops)))
        lose(resource, error, why);
}

static bool can_survive(const struct resource *resource)
{
    return resource->kind != RESOURCE_SLAB || !resource->ever_attached || resource->fd >= 0;
}

/*
 * Decides whether to give up on the resource that a process was attaching when it died, so that the
 * resource cannot kill one process after another. A new module is the likeliest cause and is given
 * up at once. Any other resource gets a second try.
 */
static bool blame(struct resource *resource)
{
    bool new_module = resource->kind == RESOURCE_MODULE && !resource->ever_attached;

    return resource->id != BUILTIN_MODULE && (new_module || ++resource->crashes > 1);
}

void resources_lose_process(struct worker *worker, const struct reason *exit_reason)
{
    const struct resource *in_flight = worker->resource_in_flight;
    struct reason why = *exit_reason;
    struct list to_lose;

    list_init(&to_lose);
    worker->resource_in_flight = NULL;
    list_for_each_safe (resource, &worker->resources, struct resource, in_worker) {
        bool suspected = resource == in_flight && blame(resource);

        resource->attached = false;
        if (!resource->ever_attached)
            forget_kernels(resource);
        if (resource->dropped)
            destroy(resource);
        else if (!resource->lost)
            list_move_to_end(suspected || !can_survive(resource) ? &to_lose : &worker->resource_ops,
                             &resource->in_resource_ops);
    }
    reason_prefix(&why, "the worker was lost meanwhile");
    lose_marked(&to_lose, -EIO, &why);
    resources_shed_slabs(worker, UINT64_MAX);
}

void resources_fail_waiters(struct worker *worker, int error, const struct reason *why)
{
    struct list to_lose;

    list_init(&to_lose);
    list_for_each (resource, &worker->resources, struct resource, in_worker)
        if (!resource->ever_attached && !resource->lost && resource != worker->builtins)
            list_move_to_end(&to_lose, &resource->in_resource_ops);
    lose_marked(&to_lose, error, why);
    settle_waiters(worker->builtins, error, why);
}
