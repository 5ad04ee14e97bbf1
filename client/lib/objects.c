/* Queues, buffers and modules: the objects to which a client holds handles. */
#include "client/lib/objects.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memfd.h"
#include "client/common/public_contract.h"
#include "client/lib/api.h"
#include "client/lib/call.h"
#include "client/lib/leases.h"
#include "proto/contract_message.h"

struct host_mapping {
    void *data;
    size_t bytes;
};

static void mapping_free(struct host_mapping *mapping)
{
    if (mapping && mapping->data)
        munmap(mapping->data, mapping->bytes);
    free(mapping);
}

void client_drop_objects(gpuarb_client *client)
{
    size_t cursor = 0;

    for (struct host_mapping *mapping; (mapping = map_next(&client->host_buffers, &cursor));)
        mapping_free(mapping);
    map_clear(&client->host_buffers);
    map_clear(&client->busy_queues);
}

/* The library forgets the object whatever the daemon answers, and even if the daemon has gone. */
static int release(gpuarb_client *client, uint64_t handle, struct reason *why)
{
    Gpuarb__Release message = GPUARB__RELEASE__INIT;
    struct host_mapping *mapping;
    int r = client_check(client, why);

    if (r < 0)
        return r;
    client_lock(client);
    map_remove(&client->busy_queues, handle);
    mapping = map_remove(&client->host_buffers, handle);
    client_unlock(client);
    mapping_free(mapping);
    lease_monitor_close_queue(&client->monitor, handle);

    message.handle = handle;
    return call_for_done(client, &REQUEST(RELEASE, release, &message), why);
}

/* Stores a new object in one of the client's maps. If that fails, releases the object. */
static int remember(gpuarb_client *client, struct map *map, uint64_t handle, void *value,
                    struct reason *why)
{
    int r;

    client_lock(client);
    r = map_put(map, handle, value);
    client_unlock(client);
    if (r == 0)
        return 0;
    release(client, handle, why);
    return fail_no_memory(why);
}

static int release_as(const char *function, gpuarb_client *client, uint64_t handle)
{
    DEFER_CANCELLATION();
    struct reason why;

    return api_return(release(client, handle, &why), &why, "%s(%ju)", function, (uintmax_t)handle);
}

int gpuarb_queue_close(gpuarb_client *client, gpuarb_queue queue)
{
    return release_as(__func__, client, queue.id);
}

int gpuarb_buffer_free(gpuarb_client *client, gpuarb_buffer buffer)
{
    return release_as(__func__, client, buffer.id);
}

int gpuarb_module_unload(gpuarb_client *client, gpuarb_module module)
{
    return release_as(__func__, client, module.id);
}

int gpuarb_prepared_free(gpuarb_client *client, gpuarb_prepared prepared)
{
    return release_as(__func__, client, prepared.id);
}

static void export_granted(struct gpuarb_granted *theirs, const Gpuarb__Granted *message)
{
    struct gpuarb_granted ours = {
        .device = message->device,
        .cu_mask = receipts_mask_from_message(message->cu_mask),
        .timeout_ns = message->timeout_ns,
    };

    api_copy_text(ours.warning, sizeof(ours.warning), message->warning);
    api_struct_export(theirs, &ours, sizeof(ours));
}

static int open_queue(gpuarb_client *client, const struct gpuarb_contract *contract,
                      gpuarb_queue *queue, struct gpuarb_granted *granted, struct reason *why)
{
    struct contract terms = contract_from_public(contract);
    Gpuarb__Contract message = GPUARB__CONTRACT__INIT;
    Gpuarb__CuMask mask;
    struct client_call call = { 0 };
    int r;

    message.name = (char *)contract->name;
    message.device = (char *)contract->device;
    contract_to_message(&terms, &message, &mask);

    if (contract->flags & GPUARB_LEASED)
        r = leases_open_queue(client, &call, &message, why);
    else
        r = call_for_reply(client, &call, &REQUEST(OPEN_QUEUE, open_queue, &message), -1,
                           GPUARB__REPLY__BODY_QUEUE, why);
    if (r == 0 && message.busy_poll)
        r = remember(client, &client->busy_queues, call.reply->queue->queue, client, why);
    if (r == 0)
        queue->id = call.reply->queue->queue;
    if (r == 0 && granted)
        export_granted(granted, call.reply->queue);
    arena_free(&call.arena);
    return r;
}

int gpuarb_queue_open(gpuarb_client *client, const struct gpuarb_contract *contract,
                      gpuarb_queue *queue, struct gpuarb_granted *granted)
{
    DEFER_CANCELLATION();
    const uint32_t known = PUBLIC_TERM_FLAGS | GPUARB_LEASED;
    struct gpuarb_contract ours = { 0 };
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0)
        r = require(queue, &why);
    if (r == 0)
        r = api_struct_check(granted, "gpuarb_granted", &why);
    if (r == 0)
        r = api_struct_import(&ours, sizeof(ours), contract, "gpuarb_contract", &why);
    if (r == 0)
        r = api_check_flags(ours.flags, known, "gpuarb_contract", &why);
    if (r == 0)
        r = open_queue(client, &ours, queue, granted, &why);
    return api_return(r, &why, "gpuarb_queue_open(name=%s, priority=%d, flags=%#x -> queue=%ju)",
                      ours.name ? ours.name : "", ours.priority, ours.flags,
                      (uintmax_t)(r == 0 ? queue->id : 0));
}

/* memfd is the memory of a host buffer, or -1. */
static int allocate(gpuarb_client *client, gpuarb_queue queue, uint64_t bytes, int memfd,
                    gpuarb_buffer *buffer, struct reason *why)
{
    Gpuarb__Allocate message = GPUARB__ALLOCATE__INIT;

    message.queue = queue.id;
    message.bytes = bytes;
    message.host = memfd >= 0;
    return call_for_handle(client, &REQUEST(ALLOCATE, allocate, &message), memfd, &buffer->id, why);
}

int gpuarb_device_alloc(gpuarb_client *client, gpuarb_queue queue, uint64_t bytes,
                        gpuarb_buffer *buffer)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0)
        r = require(buffer, &why);
    if (r == 0)
        r = allocate(client, queue, bytes, -1, buffer, &why);
    return api_return(r, &why, "gpuarb_device_alloc(queue=%ju, bytes=%ju -> buffer=%ju)",
                      (uintmax_t)queue.id, (uintmax_t)bytes, (uintmax_t)(r == 0 ? buffer->id : 0));
}

static int share_memory(gpuarb_client *client, gpuarb_queue queue, uint64_t bytes,
                        struct host_mapping *mapping, gpuarb_buffer *buffer, struct reason *why)
{
    int fd, r;

    if (bytes == 0 || bytes > PTRDIFF_MAX / 2)
        return fail(why, -EINVAL, "a host buffer cannot have %ju bytes", (uintmax_t)bytes);
    mapping->bytes = round_up(bytes, (uint64_t)getpagesize());
    fd = memfd_of_size("gpuarb-buffer", mapping->bytes, why);
    if (fd < 0)
        return fd;
    r = memfd_map(fd, mapping->bytes, &mapping->data, why);
    if (r == 0)
        r = allocate(client, queue, bytes, fd, buffer, why);
    close(fd);
    return r;
}

static int allocate_host(gpuarb_client *client, gpuarb_queue queue, uint64_t bytes,
                         gpuarb_buffer *buffer, void **data, struct reason *why)
{
    struct host_mapping *mapping = calloc(1, sizeof(*mapping));
    int r;

    if (!mapping)
        return fail_no_memory(why);
    r = share_memory(client, queue, bytes, mapping, buffer, why);
    if (r == 0)
        r = remember(client, &client->host_buffers, buffer->id, mapping, why);
    if (r == 0)
        *data = mapping->data;
    else
        mapping_free(mapping);
    return r;
}

int gpuarb_host_alloc(gpuarb_client *client, gpuarb_queue queue, uint64_t bytes,
                      gpuarb_buffer *buffer, void **data)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0)
        r = require(buffer, &why);
    if (r == 0)
        r = require(data, &why);
    if (r == 0)
        r = allocate_host(client, queue, bytes, buffer, data, &why);
    return api_return(r, &why, "gpuarb_host_alloc(queue=%ju, bytes=%ju -> buffer=%ju)",
                      (uintmax_t)queue.id, (uintmax_t)bytes, (uintmax_t)(r == 0 ? buffer->id : 0));
}

int objects_map_import(gpuarb_client *client, const Gpuarb__Imported *imported, int memfd,
                       void **data, struct reason *why)
{
    struct host_mapping *mapping = calloc(1, sizeof(*mapping));
    struct reason unused;
    int r;

    if (!mapping) {
        r = fail_no_memory(why);
    } else if (memfd < 0) {
        r = fail(why, -EMFILE, "this process has too many open files to receive the buffer");
    } else {
        mapping->bytes = round_up(imported->bytes, (uint64_t)getpagesize());
        r = memfd_map(memfd, mapping->bytes, &mapping->data, why);
    }
    if (r == 0)
        r = remember(client, &client->host_buffers, imported->handle, mapping, why);
    else
        release(client, imported->handle, &unused);
    if (r == 0)
        *data = mapping->data;
    else
        mapping_free(mapping);
    return r;
}

int gpuarb_trim(gpuarb_client *client, gpuarb_queue queue, uint64_t keep_bytes)
{
    DEFER_CANCELLATION();
    Gpuarb__Trim message = GPUARB__TRIM__INIT;
    struct reason why;
    int r = client_check(client, &why);

    message.queue = queue.id;
    message.keep_bytes = keep_bytes;
    if (r == 0)
        r = call_for_done(client, &REQUEST(TRIM, trim, &message), &why);
    return api_return(r, &why, "gpuarb_trim(queue=%ju, keep_bytes=%ju)", (uintmax_t)queue.id,
                      (uintmax_t)keep_bytes);
}

static int check_image_size(uint64_t bytes, struct reason *why)
{
    if (bytes == 0)
        return fail(why, -ENOEXEC, "the module is empty");
    if (bytes > MODULE_MAX)
        return fail(why, -E2BIG, "the module has %ju bytes; the limit is %d", (uintmax_t)bytes,
                    MODULE_MAX);
    return 0;
}

static int load_module(gpuarb_client *client, gpuarb_queue queue, const void *image, size_t bytes,
                       gpuarb_module *module, struct reason *why)
{
    Gpuarb__LoadModule message = GPUARB__LOAD_MODULE__INIT;
    int fd, r = client_check(client, why);

    if (r == 0)
        r = require(image, why);
    if (r == 0)
        r = require(module, why);
    if (r == 0)
        r = check_image_size(bytes, why);
    if (r < 0)
        return r;
    fd = memfd_of_bytes("gpuarb-module", image, bytes, why);
    if (fd < 0)
        return fd;
    message.queue = queue.id;
    r = call_for_handle(client, &REQUEST(LOAD_MODULE, load_module, &message), fd, &module->id, why);
    close(fd);
    return r;
}

int gpuarb_module_load(gpuarb_client *client, gpuarb_queue queue, const void *image, size_t bytes,
                       gpuarb_module *module)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = load_module(client, queue, image, bytes, module, &why);

    return api_return(r, &why, "gpuarb_module_load(queue=%ju, bytes=%zu -> module=%ju)",
                      (uintmax_t)queue.id, bytes, (uintmax_t)(r == 0 ? module->id : 0));
}

/*
 * Only write() reads the mapping, so a file that is truncated meanwhile gives an error rather than
 * a SIGBUS.
 */
static int map_image(int fd, struct host_mapping *image, struct reason *why)
{
    struct stat status;
    int r;

    if (fstat(fd, &status) < 0)
        return fail_errno(why, "cannot examine it");
    if (!S_ISREG(status.st_mode))
        return fail(why, -EINVAL, "it is not a regular file");
    r = check_image_size((uint64_t)status.st_size, why);
    if (r < 0)
        return r;
    image->bytes = (size_t)status.st_size;
    image->data = mmap(NULL, image->bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    return image->data == MAP_FAILED ? fail_errno(why, "cannot map it") : 0;
}

static int load_file(gpuarb_client *client, gpuarb_queue queue, const char *path,
                     gpuarb_module *module, struct reason *why)
{
    struct host_mapping image = { 0 };
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), r;

    if (fd < 0)
        return fail_errno(why, "cannot open %s", path);
    r = map_image(fd, &image, why);
    close(fd);
    if (r == 0) {
        r = load_module(client, queue, image.data, image.bytes, module, why);
        munmap(image.data, image.bytes);
    }
    return r < 0 ? fail_in(why, r, "%s", basename(path)) : 0;
}

int gpuarb_module_load_file(gpuarb_client *client, gpuarb_queue queue, const char *path,
                            gpuarb_module *module)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = require(path, &why);

    if (r == 0)
        r = load_file(client, queue, path, module, &why);
    return api_return(r, &why, "gpuarb_module_load_file(queue=%ju, path=%s -> module=%ju)",
                      (uintmax_t)queue.id, path ? path : "", (uintmax_t)(r == 0 ? module->id : 0));
}
