#include "tests/gate/nvidiactl.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STATUS_INSUFFICIENT_PERMISSIONS = 0x1b,
    UUID_BYTES = 16,
};

static void require(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, NVIDIACTL_COMPLAINT ": %s\n", complaint);
        abort();
    }
}

/* The real driver would let a forked child use its parent's handles, which nobody should do. */
static struct nvidiactl_object *find_own(struct nvidiactl *device, uint32_t client, uint32_t handle)
{
    struct nvidiactl_object *object = nvidiactl_find(device, client, handle);

    require(object, "a handle is stale");
    require(object->pid == getpid(), "a handle belongs to another process");
    return object;
}

static void allocate(struct nvidiactl *device, const struct rm_long_alloc *request)
{
    const struct rm_alloc *names = &request->names;
    unsigned index = device->count++;
    struct nvidiactl_object *object;

    require(index < NVIDIACTL_OBJECTS_MAX, "there are too many objects");
    object = &device->objects[index];
    object->names = *names;
    object->pid = getpid();
    if (names->class != RM_CLASS_CLIENT)
        object->gpu = find_own(device, names->client, names->parent)->gpu;
    if (names->class == RM_CLASS_DEVICE)
        object->gpu = *(const uint32_t *)(uintptr_t)request->parameters;
    if (names->class == RM_CLASS_CHANNEL_GROUP)
        object->slice_us = NEW_GROUP_SLICE_US;
    object->live = true;
}

static enum refusal next_refusal(struct nvidiactl *device)
{
    enum refusal refusal = device->refusal;

    if (refusal == REFUSE_NOTHING || (device->refused_pid && device->refused_pid != getpid()))
        return REFUSE_NOTHING;
    return device->calls_before_refusal-- > 0 ? REFUSE_NOTHING : refusal;
}

/* Returns 0 or an errno value. */
static int serve_product(struct nvidiactl *device, struct nvidiactl_object *group,
                         struct rm_control *control)
{
    uint64_t *slice_us = (uint64_t *)(uintptr_t)control->parameters;
    bool sets = control->command == RM_SET_TIMESLICE;
    enum refusal refusal = next_refusal(device);

    require(sets || control->command == RM_GET_TIMESLICE, "the product makes another control call");
    require(group->names.class == RM_CLASS_CHANNEL_GROUP, "the object is no channel group");
    require(control->parameter_bytes == sizeof(*slice_us), "the parameters have the wrong size");
    require(!sets || *slice_us >= LEAST_SLICE_US, "a slice is below 128 us");
    device->product_calls++;

    if (refusal == REFUSE_WITH_ERRNO)
        return EACCES;
    if (refusal == REFUSE_WITH_STATUS) {
        control->status = STATUS_INSUFFICIENT_PERMISSIONS;
    } else if (!sets) {
        *slice_us = group->slice_us;
    } else if (refusal != REFUSE_SILENTLY) {
        group->slice_us = *slice_us;
        nvidiactl_count_clashes(device, group);
    }
    return 0;
}

static void serve_libcuda(struct nvidiactl_object *object, const struct rm_control *control)
{
    void *parameters = (void *)(uintptr_t)control->parameters;

    if (control->command == RM_GET_GID) {
        struct rm_gid *gid = parameters;

        gid->length = UUID_BYTES;
        memset(gid->data, FIRST_UUID_BYTE + (int)object->gpu, UUID_BYTES);
    } else if (control->command == RM_SET_TIMESLICE) {
        object->slice_us = *(const uint64_t *)parameters;
        object->computes = true;
    }
}

/* Returns 0 or an errno value. */
static int serve(struct nvidiactl *device, unsigned request, void *argument)
{
    if (request == RM_IOCTL_ALLOC) {
        allocate(device, argument);
    } else if (request == RM_IOCTL_FREE) {
        const struct rm_free *freed = argument;

        find_own(device, freed->client, freed->object)->live = false;
    } else {
        struct rm_control *control = argument;
        struct nvidiactl_object *object;

        require(request == RM_IOCTL_CONTROL, "the request is unknown");
        object = find_own(device, control->client, control->object);
        control->status = 0;
        if (!(control->flags & RM_FROM_LIBCUDA))
            return serve_product(device, object, control);
        serve_libcuda(object, control);
    }
    return 0;
}

/* This file takes no lock, since a lock would hide the product's races from the sanitizer. */
int ioctl(int fd, unsigned long request, ...)
{
    struct nvidiactl *device;
    struct stat status;
    va_list arguments;
    void *argument;
    int error;

    va_start(arguments, request);
    argument = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) != RM_IOCTL_TYPE)
        return (int)syscall(SYS_ioctl, fd, request, argument);

    require(fstat(fd, &status) == 0 && status.st_size == sizeof(*device),
            "the descriptor is not the device's");
    device = mmap(NULL, sizeof(*device), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(device != MAP_FAILED, "the device cannot be mapped");
    error = serve(device, (unsigned)request, argument);
    munmap(device, sizeof(*device));
    if (error)
        errno = error;
    return error ? -1 : 0;
}
