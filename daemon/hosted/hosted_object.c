#include "daemon/hosted/hosted_object.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memfd.h"
#include "base/units.h"
#include "daemon/connection/exchange.h"
#include "daemon/hosted/assignment.h"
#include "daemon/hosted/buffer_sharing.h"
#include "daemon/hosted/dispatch.h"
#include "daemon/state/run_buffers.h"

int hosted_object_new(struct request *request, const struct object_type *type, size_t size,
                      const struct queue *queue, struct hosted_object **hosted)
{
    struct object *object;
    int r = object_new(request, type, size, &object);

    if (r < 0)
        return r;
    *hosted = (struct hosted_object *)object;
    (*hosted)->worker = worker_ref(worker_of(queue));
    return 0;
}

/* Buffers */

static void refund_groups(struct buffer *buffer, const struct device *device)
{
    run_buffers_refund(buffer->hosted.object.client->run, device, buffer->bytes);
    run_buffers_refund(buffer->class_run, device, buffer->bytes);
    run_unpin(buffer->class_run);
}

static int charge_groups(struct buffer *buffer, const struct queue *queue, struct reason *why)
{
    const struct tenant_run *run = queue->object.client->run;
    int r = run_buffers_charge(run, queue->device, buffer->bytes, why);

    if (r < 0 || !queue->class_run)
        return r;
    r = run_buffers_charge(queue->class_run, queue->device, buffer->bytes, why);
    if (r < 0)
        run_buffers_refund(run, queue->device, buffer->bytes);
    else
        buffer->class_run = run_pin(queue->class_run);
    return r;
}

static void destroy_buffer(struct object *object)
{
    struct buffer *buffer = (struct buffer *)object;
    struct worker *worker = buffer->hosted.worker;
    struct queue *queue = map_get(&worker->daemon->queues, buffer->queue_id);

    object->client->buffers--;
    if (queue)
        queue->memory_bytes -= buffer->bytes;
    if (buffer->token)
        token_revoke(buffer->token);
    free(buffer->token);
    if (buffer->original) {
        object_unref(&buffer->original->hosted.object);
    } else if (buffer->extent) {
        if (buffer->has_foreign_data) /* the owner's next buffer must not contain it */
            pool_abandon_slab(&worker->pool, buffer->extent->slab);
        refund_groups(buffer, worker->runner.device);
        pool_give_back(&worker->pool, buffer->extent);
        resources_shed_slabs(
            worker, worker->retiring ? 0 : (uint64_t)worker->daemon->config->release_threshold);
    } else if (buffer->hosted.resource) {
        resource_drop(buffer->hosted.resource);
    }
    worker_unref(worker);
}

static void announce_buffer(struct object *object)
{
    struct buffer *buffer = (struct buffer *)object;

    if (buffer->original) {
        buffer_announce_import(buffer);
        return;
    }
    buffer->generation = buffer->hosted.worker->generation;
    object_send_handle(object);
}

const struct object_type buffer_type = {
    .name = "buffer",
    .quota = QUOTA_OBJECTS,
    .destroy = destroy_buffer,
    .announce = announce_buffer,
};

static int grow_pool(const struct queue *queue, uint64_t buffer_bytes, struct reason *why)
{
    const struct client *client = queue->object.client;
    struct worker *worker = worker_of(queue);
    const struct device_info *info = &worker->runner.device->info;
    uint64_t bytes = round_up(pool_slab_bytes(buffer_bytes), info->memory_granule);
    struct resource *slab;
    uint64_t left;
    int r;

    left = assignment_make_room(client->tenant, queue->device, bytes);
    if (bytes > left || !quota_has_room(client->tenant, QUOTA_DEVICE_MEMORY, bytes))
        bytes = round_up(buffer_bytes, info->memory_granule);
    if (bytes > left)
        return fail(why, -ENOMEM, "out of device memory: %s wanted, %s free",
                    format_bytes(bytes).text, format_bytes(left).text);
    r = resource_new(queue, RESOURCE_SLAB, -1, bytes, &slab, why);
    if (r == 0 &&
        pool_add_slab(&worker->pool, &slab->slab, client->process_id, bytes, buffer_bytes) < 0) {
        resource_drop(slab);
        return fail_no_memory(why);
    }
    return r;
}

static int take_extent(struct buffer *buffer, const struct queue *queue, struct reason *why)
{
    struct pool *pool = &buffer->hosted.worker->pool;
    uint64_t owner = queue->object.client->process_id;
    int r;

    if (pool_take(pool, owner, buffer->bytes, &buffer->extent) >= 0)
        return 0;
    r = grow_pool(queue, buffer->bytes, why);
    if (r < 0)
        return r;
    return pool_take(pool, owner, buffer->bytes, &buffer->extent) < 0 ? fail_no_memory(why) : 0;
}

static int take_device_memory(struct buffer *buffer, struct queue *queue, struct reason *why)
{
    struct worker *worker = buffer->hosted.worker;
    uint64_t limit = (uint64_t)queue->terms.contract.memory_bytes;
    uint64_t capacity = worker->runner.device->info.memory_bytes;
    int r;

    if (limit && !range_fits(queue->memory_bytes, buffer->bytes, limit))
        return fail(why, -EDQUOT, "%s more would take the queue past its memory limit of %s",
                    format_bytes(buffer->bytes).text, format_bytes(limit).text);
    if (buffer->bytes > capacity)
        return fail(why, -ENOMEM, "a buffer of %s is more than the device's memory, %s",
                    format_bytes(buffer->bytes).text, format_bytes(capacity).text);
    r = charge_groups(buffer, queue, why);
    if (r < 0)
        return r;
    r = take_extent(buffer, queue, why);
    if (r != 0) {
        refund_groups(buffer, worker->runner.device);
        return r;
    }
    buffer->hosted.resource = container_of(buffer->extent->slab, struct resource, slab);
    buffer->queue_id = queue->object.id;
    queue->memory_bytes += buffer->bytes;
    return 0;
}

static int pin_host_memory(struct buffer *buffer, const struct queue *queue,
                           struct request *request)
{
    uint64_t size, page = (uint64_t)sysconf(_SC_PAGESIZE);
    int r = memfd_check(request->fd, 0, &size, &request->why);

    if (r < 0)
        return r;
    if (size < buffer->bytes)
        return fail(&request->why, -ERANGE, "the memfd has %ju bytes, and the buffer needs %ju",
                    (uintmax_t)size, (uintmax_t)buffer->bytes);

    /* The descriptor keeps the whole file alive, so the whole file is pinned and charged. */
    r = resource_new(queue, RESOURCE_HOST, request->fd, round_up(size, page),
                     &buffer->hosted.resource, &request->why);
    if (r == 0)
        request->fd = -1;
    return r;
}

int buffer_handle_allocate(struct request *request)
{
    const Gpuarb__Allocate *allocate = request->message->allocate;
    struct hosted_object *hosted;
    struct buffer *buffer;
    struct queue *queue;
    int r = hosted_queue_find(request, allocate->queue, &queue);

    if (r == 0 && allocate->bytes == 0)
        r = fail(&request->why, -EINVAL, "a buffer cannot have 0 bytes");
    if (r == 0)
        r = hosted_object_new(request, &buffer_type, sizeof(*buffer), queue, &hosted);
    if (r != 0)
        return r;

    buffer = (struct buffer *)hosted;
    buffer->bytes = allocate->bytes;
    request->client->buffers++;
    r = allocate->host ? pin_host_memory(buffer, queue, request)
                       : take_device_memory(buffer, queue, &request->why);
    if (r < 0)
        object_unref(&hosted->object);
    else
        resource_await(hosted->resource, &hosted->object);
    return r;
}

int buffer_handle_trim(struct request *request)
{
    struct queue *queue;
    int r = hosted_queue_find(request, request->message->trim->queue, &queue);

    if (r < 0)
        return r;
    resources_shed_slabs(worker_of(queue), request->message->trim->keep_bytes);
    client_send_done(request->client, request->tag);
    return 0;
}

/* Modules */

static void destroy_module(struct object *object)
{
    struct hosted_object *module = (struct hosted_object *)object;

    if (module->resource)
        resource_drop(module->resource);
    worker_unref(module->worker);
}

const struct object_type module_type = {
    .name = "module",
    .quota = QUOTA_OBJECTS,
    .destroy = destroy_module,
};

static int check_image(struct request *request, const struct device *device, uint64_t *size)
{
    int r;

    if (device->info.runs_host_code &&
        !(request->client->administers && rules_trust_uid(request->client->identity.peer.uid)))
        return fail(&request->why, -EPERM,
                    "a module for the %s back end runs as the daemon's own user, so only an "
                    "administrator who is that user or root may load it; to try your own kernels, "
                    "start your own gpuarbd with GPUARB_SOCKET set",
                    device->backend);
    r = memfd_check(request->fd, F_SEAL_WRITE, size, &request->why);
    if (r < 0)
        return r;
    if (*size == 0)
        return fail(&request->why, -ENOEXEC, "the module is empty");
    if (*size > MODULE_MAX)
        return fail(&request->why, -EFBIG, "a module takes at most 512 MiB");
    return 0;
}

int module_handle_load(struct request *request)
{
    struct hosted_object *module;
    struct queue *queue;
    uint64_t size;
    int r = hosted_queue_find(request, request->message->load_module->queue, &queue);

    if (r == 0)
        r = check_image(request, queue->device, &size);
    if (r == 0)
        r = hosted_object_new(request, &module_type, sizeof(*module), queue, &module);
    if (r != 0)
        return r;

    r = resource_new(queue, RESOURCE_MODULE, request->fd, size, &module->resource, &request->why);
    if (r < 0) {
        object_unref(&module->object);
        return r;
    }
    request->fd = -1;
    resource_await(module->resource, &module->object);
    return 0;
}
