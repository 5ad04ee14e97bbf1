#include "base/timeslice.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "base/cuda_abi.h"
#include "base/nvidia_rm_abi.h"

enum {
    OBJECTS_MAX = 512, /* a context has about five */
    UUID_TEXT_BYTES = 48,
};

/* A subdevice or a channel group. Objects with the same client and parent are on the same GPU. */
struct rm_object {
    int fd;
    struct rm_alloc handles;
    char uuid[UUID_TEXT_BYTES]; /* of a subdevice, once its client has asked for it */
    bool scheduled;             /* the object is a channel group that the hardware runs */
    bool is_compute;            /* libcuda has set its slice, the last step in making a context */
    uint64_t default_us;        /* 0 until it has been read */
    uint64_t set_us;            /* 0 until this module has set it */
};

static struct rm_objects {
    pthread_mutex_t lock;
    struct rm_object list[OBJECTS_MAX];
    size_t count;
    struct reason refusal; /* once set, timeslice_set() always fails with this reason */
} tracked = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument declares a variable. */
#define for_each_object(each)                                                                      \
    for (struct rm_object *each = tracked.list; each < tracked.list + tracked.count; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

typedef int ioctl_function(int fd, unsigned long request, ...);

/* gpuarbd's ioctl() comes first in the search order. The gate's is not in that order at all. */
static ioctl_function *next_ioctl(void)
{
    static _Atomic(void *) found;

    if (!found) {
        void *first = dlsym(dlopen(NULL, RTLD_LAZY), "ioctl");

        found = first == __extension__(void *) ioctl ? dlsym(RTLD_NEXT, "ioctl") : first;
    }
    return __extension__(ioctl_function *) found;
}

/* A forked child inherits the driver's descriptor, but the contexts belong to the parent. */
static void reset_in_child(void)
{
    pthread_mutex_init(&tracked.lock, NULL);
    tracked.count = 0;
}

/* Calls dlsym() now, because the first call of ioctl() may come from a signal handler. */
__attribute__((constructor)) static void init_tracking(void)
{
    next_ioctl();
    pthread_atfork(NULL, NULL, reset_in_child);
}

/* Tracking the objects that the driver's libraries create */

/* Freeing a client or a device also frees all its descendants. */
static void track_free(const struct rm_free *freed)
{
    pthread_mutex_lock(&tracked.lock);
    for (size_t i = tracked.count; i-- > 0;) {
        const struct rm_alloc *handles = &tracked.list[i].handles;

        if (handles->client == freed->client &&
            (freed->object == handles->object || freed->object == handles->parent ||
             freed->object == handles->client))
            tracked.list[i] = tracked.list[--tracked.count];
    }
    pthread_mutex_unlock(&tracked.lock);
}

/* An earlier allocation may have failed unnoticed, so any object with this handle is dropped. */
static void track_allocation(int fd, const struct rm_alloc *handles)
{
    if (handles->class != RM_CLASS_SUBDEVICE && handles->class != RM_CLASS_CHANNEL_GROUP)
        return;
    track_free(&(struct rm_free){ handles->client, handles->parent, .object = handles->object });
    pthread_mutex_lock(&tracked.lock);
    if (tracked.count < OBJECTS_MAX)
        tracked.list[tracked.count++] = (struct rm_object){ .fd = fd, .handles = *handles };
    else
        reason_set(&tracked.refusal, "the process has too many GPU contexts");
    pthread_mutex_unlock(&tracked.lock);
}

static void track_uuid(struct rm_object *subdevice, const struct rm_control *control)
{
    const struct rm_gid *gid = (const void *)(uintptr_t)control->parameters;
    struct cuda_uuid uuid;

    if (control->parameter_bytes != sizeof(*gid) || !(gid->flags & RM_GID_BINARY) ||
        gid->length != sizeof(uuid.bytes))
        return;
    memcpy(uuid.bytes, gid->data, sizeof(uuid.bytes));
    cuda_uuid_format(&uuid, subdevice->uuid, sizeof(subdevice->uuid));
}

static void track_control(const struct rm_control *control)
{
    uint32_t command = control->command;

    if (control->status ||
        (command != RM_GET_GID && command != RM_SCHEDULE && command != RM_SET_TIMESLICE))
        return;
    pthread_mutex_lock(&tracked.lock);
    for_each_object (object) {
        if (object->handles.client != control->client || object->handles.object != control->object)
            continue;
        if (command == RM_GET_GID) {
            track_uuid(object, control);
        } else if (command == RM_SCHEDULE) {
            object->scheduled = true;
        } else {
            object->is_compute = true;
            object->default_us = object->set_us = 0;
        }
    }
    pthread_mutex_unlock(&tracked.lock);
}

static bool is_allocation(unsigned request)
{
    return _IOC_TYPE(request) == RM_IOCTL_TYPE && _IOC_NR(request) == RM_ESCAPE_ALLOC &&
           _IOC_SIZE(request) >= sizeof(struct rm_alloc);
}

/* An object is forgotten before it is freed, so that timeslice_set() never uses a stale handle. */
__attribute__((visibility("default"))) int ioctl(int fd, unsigned long request, ...)
{
    unsigned number = (unsigned)request; /* the kernel ignores the upper half */
    va_list arguments;
    void *argument;
    int result;

    va_start(arguments, request);
    argument = va_arg(arguments, void *);
    va_end(arguments);
    if (number == RM_IOCTL_FREE && argument)
        track_free(argument);
    result = next_ioctl()(fd, request, argument);
    if (result == 0 && number == RM_IOCTL_CONTROL)
        track_control(argument);
    else if (result == 0 && is_allocation(number))
        track_allocation(fd, argument);
    return result;
}

/* Setting the slice. These functions need the lock. */

static bool is_group_on(const struct rm_object *group, const char *uuid)
{
    if (!group->scheduled)
        return false;
    for_each_object (sibling)
        if (sibling->handles.client == group->handles.client &&
            sibling->handles.parent == group->handles.parent && strcmp(sibling->uuid, uuid) == 0)
            return true;
    return false;
}

/* Two contexts of one process would stop each other, if either had a short slice. */
static int check_one_context(const char *uuid, struct reason *why)
{
    const struct rm_object *first = NULL;
    unsigned contexts = 0;
    bool mixed = false;

    for_each_object (group) {
        if (!is_group_on(group, uuid))
            continue;
        first = first ? first : group;
        contexts += group->is_compute;
        mixed |= group->handles.client != first->handles.client;
    }
    if (contexts == 0)
        return fail(why, -ENOENT, "the driver was not seen to give the context a time slice");
    if (contexts > 1 || mixed)
        return fail(why, -EBUSY, "the process has more than one context on this GPU");
    return 0;
}

static int call(const struct rm_object *group, uint32_t command, uint64_t *us, struct reason *why)
{
    struct rm_control control = {
        .client = group->handles.client,
        .object = group->handles.object,
        .command = command,
        .parameters = (uintptr_t)us,
        .parameter_bytes = sizeof(*us),
    };
    const char *verb = command == RM_SET_TIMESLICE ? "set" : "read";

    if (next_ioctl()(group->fd, RM_IOCTL_CONTROL, &control) < 0)
        return fail_errno(why, "the driver refuses to %s the time slice", verb);
    if (control.status)
        return fail(why, -EPERM, "the driver refuses to %s the time slice (status %#x)", verb,
                    control.status);
    return 0;
}

static int set_group(struct rm_object *group, int64_t slice_ns, struct reason *why)
{
    int r = group->default_us ? 0 : call(group, RM_GET_TIMESLICE, &group->default_us, why);
    uint64_t wanted_us = slice_ns ? (uint64_t)(slice_ns / USEC) : group->default_us, read_us = 0;

    if (r < 0 || wanted_us == group->set_us)
        return r;
    if (group->default_us < SHORTEST_SLICE_NS / USEC)
        return fail(why, -ERANGE, "the driver's own time slice is only %ju us",
                    (uintmax_t)group->default_us);
    group->set_us = UINT64_MAX; /* unknown, so that a later call tries again if this one fails */
    r = call(group, RM_SET_TIMESLICE, &wanted_us, why);
    if (r == 0)
        r = call(group, RM_GET_TIMESLICE, &read_us, why);
    if (r == 0 && read_us != wanted_us)
        r = fail(why, -EIO, "the driver has a time slice of %ju us after it was given %ju",
                 (uintmax_t)read_us, (uintmax_t)wanted_us);
    if (r == 0)
        group->set_us = wanted_us;
    return r;
}

/*
 * The channel groups for copies get the slice too. Otherwise an urgent upload would wait behind a
 * long copy.
 */
static int set_groups(const char *uuid, int64_t slice_ns, struct reason *why)
{
    int r = *tracked.refusal.text ? -EPERM : check_one_context(uuid, why);

    for_each_object (group)
        if (r == 0 && is_group_on(group, uuid))
            r = set_group(group, slice_ns, &tracked.refusal);
    if (r < 0 && *tracked.refusal.text)
        *why = tracked.refusal;
    return r;
}

static void restore_groups(const char *uuid)
{
    struct reason unused;

    for_each_object (group)
        if (group->set_us && is_group_on(group, uuid))
            set_group(group, 0, &unused);
}

int timeslice_set(const char *uuid, int64_t slice_ns, struct reason *why)
{
    int r;

    pthread_mutex_lock(&tracked.lock);
    if (slice_ns && (slice_ns < SHORTEST_SLICE_NS || slice_ns > LONGEST_SLICE_NS))
        r = fail(why, -ERANGE, "a time slice of %jd ns is not safe", (intmax_t)slice_ns);
    else
        r = set_groups(uuid, slice_ns, why);
    if (r < 0)
        restore_groups(uuid);
    pthread_mutex_unlock(&tracked.lock);
    return r;
}
