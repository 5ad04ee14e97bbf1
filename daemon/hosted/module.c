#include "daemon/hosted/module.h"

#include <fcntl.h>

#include "base/memfd.h"
#include "daemon/hosted/dispatch.h"
#include "daemon/hosted/resource.h"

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
                    "a module for the %s back end runs as the daemon's own user, so only that "
                    "user may load one",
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
