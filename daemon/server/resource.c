#include "daemon/server/resource.h"

#include <stdlib.h>

#include "base/closer.h"
#include "daemon/server/object.h"
#include "proto/packet.h"

/* Addresses are not reused until this many have gone by. They are only ever a wish. */
#define ADDRESS_RANGE (4096 * GIB)

/* Far from where drivers and libraries map things, so that a later process finds it free. */
#define FIRST_ADDRESS UINT64_C(0x500000000000)

/* A module's image stays in the host's memory, as a pinned buffer does. */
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
    list_append(&worker->chores, &resource->in_chores);
    return resource;
}

static void destroy(struct resource *resource)
{
    list_remove(&resource->in_worker);
    list_remove(&resource->in_chores);
    kernel_table_clear(&resource->kernels);
    free(resource);
}

int resources_init(struct worker *worker)
{
    list_init(&worker->resources);
    list_init(&worker->chores);
    pool_init(&worker->pool);
    worker->builtins = create(worker, BUILTIN_MODULE, RESOURCE_MODULE, -1, 0);
    return worker->builtins ? 0 : -ENOMEM;
}

void resources_destroy(struct worker *worker)
{
    shed_slabs(worker, 0);
    destroy(worker->builtins);
}

static int charge(struct tenant *tenant, enum resource_kind kind, uint64_t bytes,
                  struct reason *why)
{
    int r = quota_take(tenant, quota_of(kind), bytes, why);

    if (r < 0)
        return r;
    r = quota_take(tenant, QUOTA_DESCRIPTORS, 1, why);
    if (r < 0)
        quota_refund(tenant, quota_of(kind), bytes);
    return r;
}

static void refund(struct tenant *tenant, enum resource_kind kind, uint64_t bytes)
{
    quota_refund(tenant, quota_of(kind), bytes);
    quota_refund(tenant, QUOTA_DESCRIPTORS, 1);
}

int resource_new(struct worker *worker, enum resource_kind kind, int fd, uint64_t bytes,
                 struct resource **resource, struct reason *why)
{
    int r = charge(worker->tenant, kind, bytes, why);

    if (r < 0)
        return r;
    *resource = create(worker, server_new_id(worker->server), kind, fd, bytes);
    if (!*resource) {
        refund(worker->tenant, kind, bytes);
        return fail_no_memory(why);
    }
    if (kind == RESOURCE_SLAB) {
        (*resource)->address = FIRST_ADDRESS + worker->addresses_used % ADDRESS_RANGE;
        worker->addresses_used += bytes;
    }
    worker->pinned_bytes += kind == RESOURCE_HOST ? bytes : 0;
    resources_send_chore(worker);
    return 0;
}

void resource_drop(struct resource *resource)
{
    struct worker *worker = resource->worker;

    refund(worker->tenant, resource->kind, resource->bytes);
    worker->pinned_bytes -= resource->kind == RESOURCE_HOST ? resource->bytes : 0;
    close_later(resource->fd);
    resource->fd = -1;
    resource->dropped = true;
    if (resource == worker->chore_sent)
        return;
    if (resource->attached) {
        list_append(&worker->chores, &resource->in_chores);
        resources_send_chore(worker);
    } else {
        destroy(resource);
        worker_check_ready(worker);
    }
}

void shed_slabs(struct worker *worker, uint64_t keep_bytes)
{
    struct slab *slab;

    while ((slab = pool_shed_slab(&worker->pool, keep_bytes)))
        resource_drop(container_of(slab, struct resource, slab));
}

/* One at a time: the socket never fills, and a crash points at its cause. */
void resources_send_chore(struct worker *worker)
{
    struct resource *resource;
    struct order order;

    if (worker->chore_sent || (worker->state != WORKER_RESTORING && worker->state != WORKER_READY))
        return;
    resource = worker->chore_sent = list_pop(&worker->chores, struct resource, in_chores);
    if (!resource)
        return;
    order = (struct order){
        .kind = resource->dropped ? ORDER_DETACH : ORDER_ATTACH,
        .resource = { resource->id, resource->kind, resource->bytes, resource->address },
    };
    if (packet_send(worker->process->socket, &order, sizeof(order), resource->fd) < 0)
        worker_kill(worker, &(struct reason){ "" });
}

int resources_take_kernel(struct worker *worker, const struct report *report, size_t size)
{
    struct resource *resource = worker->chore_sent;

    if (!resource || resource->kind != RESOURCE_MODULE)
        return -EPROTO;
    return resource->proven ? 0 : kernel_table_add(&resource->kernels, report, size);
}

/* The last waiter may take the resource with it. */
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
    list_remove(&resource->in_chores);
    if (resource->kind == RESOURCE_SLAB)
        pool_retire_slab(&worker->pool, &resource->slab);
    settle_waiters(resource, error, why);
}

static void take_attached(struct resource *resource, const struct report *report, int *fd)
{
    if (!resource->proven && resource->kind == RESOURCE_SLAB) {
        resource->address = report->done.address;
        resource->fd = *fd;
        *fd = -1;
    }
    resource->attached = resource->proven = true;
    kernel_table_sort(&resource->kernels);
    settle_waiters(resource, 0, NULL);
}

int resources_take_answer(struct worker *worker, const struct report *report, int *fd)
{
    struct resource *resource = worker->chore_sent;
    int result = report->done.result;

    if (!resource)
        return -EPROTO;
    worker->chore_sent = NULL;
    if (resource->dropped && !resource->attached && result == 0) {
        resource->attached = true; /* it was dropped on the way, so now it must be detached */
        list_append(&worker->chores, &resource->in_chores);
    } else if (resource->dropped) {
        destroy(resource);
    } else if (result == 0) {
        take_attached(resource, report, fd);
    } else if (resource == worker->builtins) {
        worker->process->opened = false;
        worker_opened(worker, result, &report->done.why);
    } else {
        lose(resource, result, &report->done.why);
    }
    worker_check_ready(worker);
    resources_send_chore(worker);
    return 0;
}

bool resources_restoring(struct worker *worker)
{
    const struct resource *next = worker->chore_sent;

    if (next && next->proven && !next->attached)
        return true;
    list_for_each (resource, &worker->chores, struct resource, in_chores)
        if (resource->proven && !resource->attached)
            return true;
    return !worker->builtins->attached;
}

/* Losing one resource can free others, so no iterator is kept across it. */
static void lose_marked(struct list *doomed, int error, const struct reason *why)
{
    struct resource *resource;

    while ((resource = list_pop(doomed, struct resource, in_chores)))
        lose(resource, error, why);
}

static bool can_survive(const struct resource *resource)
{
    return resource->kind != RESOURCE_SLAB || !resource->proven || resource->fd >= 0;
}

void resources_lose_process(struct worker *worker, const struct reason *fate)
{
    const struct resource *in_hand = worker->chore_sent;
    struct reason why = *fate;
    struct list doomed;

    list_init(&doomed);
    worker->chore_sent = NULL;
    list_for_each_safe (resource, &worker->resources, struct resource, in_worker) {
        /* What it was attaching may be what killed it, and must not kill the next one too. */
        bool suspected = resource == in_hand && resource != worker->builtins &&
                         (!resource->proven || ++resource->crashes > 1);

        resource->attached = false;
        if (!resource->proven)
            kernel_table_clear(&resource->kernels);
        if (resource->dropped)
            destroy(resource);
        else if (!resource->lost)
            list_move_to_end(suspected || !can_survive(resource) ? &doomed : &worker->chores,
                             &resource->in_chores);
    }
    reason_prefix(&why, "the worker was lost meanwhile");
    lose_marked(&doomed, -EIO, &why);
    shed_slabs(worker, UINT64_MAX);
}

void resources_fail_waiters(struct worker *worker, int error, const struct reason *why)
{
    struct list doomed;

    list_init(&doomed);
    list_for_each (resource, &worker->resources, struct resource, in_worker)
        if (!resource->proven && !resource->lost && resource != worker->builtins)
            list_move_to_end(&doomed, &resource->in_chores);
    lose_marked(&doomed, error, why);
    settle_waiters(worker->builtins, error, why);
}
