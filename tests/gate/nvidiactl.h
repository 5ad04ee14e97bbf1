/*
 * A fake of NVIDIA's control device, /dev/nvidiactl. The device is an ordinary file that holds a
 * struct nvidiactl, and $DOUBLE_CONTROL names it. Every process of a test shares that file, as
 * processes share one driver, and the test maps it to see and to steer what the driver does.
 *
 * nvidiactl.c answers ioctl() on the file. It must come after the product's own ioctl() in the
 * order of look-up, so the program links it and gpuarbd has it preloaded. It aborts the caller at a
 * slice below 128 us, at a handle that is stale or belongs to another process, and at any control
 * call from the product except the two that get and set a slice.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/nvidia_rm_abi.h"

#define NVIDIACTL_VARIABLE "DOUBLE_CONTROL"
#define NVIDIACTL_COMPLAINT "the fake control device aborts"

enum {
    RM_CLASS_CLIENT = 0x41,
    RM_CLASS_DEVICE = 0x80,

    /* In the flags of a control call. The product's calls lack it. */
    RM_FROM_LIBCUDA = 1 << 30,

    FIRST_UUID_BYTE = 0xa0, /* every byte of a GPU's UUID is this plus its number */
    GROUPS_PER_CONTEXT = 4,
    NEW_GROUP_SLICE_US = 1024,
    COMPUTE_SLICE_US = 2048,
    LEAST_SLICE_US = 128,
    NVIDIACTL_OBJECTS_MAX = 1024,
};

/* The longer form of an allocation. A device's parameters begin with the number of its GPU. */
struct rm_long_alloc {
    struct rm_alloc names;
    _Alignas(8) uint64_t parameters;
    uint64_t rights;
    uint32_t parameter_bytes, flags, status;
};

#define RM_IOCTL_ALLOC _IOWR(RM_IOCTL_TYPE, RM_ESCAPE_ALLOC, struct rm_long_alloc)

struct nvidiactl_object {
    atomic_bool live; /* set last, once the next three members are filled in */
    struct rm_alloc names;
    pid_t pid;
    unsigned gpu;

    /* For a channel group. */
    _Atomic(uint64_t) slice_us;
    atomic_bool computes; /* libcuda has set its slice */

    /* libcuda's double writes these in a context's compute group. */
    _Atomic(int64_t) busy_until_ns; /* the end of its last kernel that has a length */
    _Atomic(int64_t) timed_event_ns;
};

/* How the device answers the product's calls. It always serves libcuda. */
enum refusal {
    REFUSE_NOTHING,
    REFUSE_WITH_ERRNO,
    REFUSE_WITH_STATUS,
    REFUSE_SILENTLY, /* it accepts a slice and does not store it, so the read-back differs */
};

struct nvidiactl {
    _Atomic(enum refusal) refusal;
    _Atomic(pid_t) refused_pid;      /* 0 for every process */
    atomic_int calls_before_refusal; /* so many are still served */

    atomic_uint product_calls;
    atomic_uint clashes; /* the times that two short-slice contexts on one GPU both had work */

    atomic_uint count;
    struct nvidiactl_object objects[NVIDIACTL_OBJECTS_MAX]; /* no entry is used twice */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument declares a variable. */
#define for_each_object(each, device)                                                              \
    for (struct nvidiactl_object *each = (device)->objects;                                        \
         each < (device)->objects + (device)->count; each++)                                       \
        if (each->live)
/* NOLINTEND(bugprone-macro-parentheses) */

/* NULL if no live object has that handle. */
static inline struct nvidiactl_object *nvidiactl_find(struct nvidiactl *device, uint32_t client,
                                                      uint32_t handle)
{
    for_each_object (object, device)
        if (object->names.client == client && object->names.object == handle)
            return object;
    return NULL;
}

static inline bool works_with_short_slice(const struct nvidiactl_object *group, int64_t now)
{
    return group->computes && group->slice_us < COMPUTE_SLICE_US && group->busy_until_ns > now;
}

/* Call this after the group has got more work or another slice. */
static inline void nvidiactl_count_clashes(struct nvidiactl *device,
                                           const struct nvidiactl_object *group)
{
    for_each_object (other, device)
        if (other != group && other->gpu == group->gpu &&
            works_with_short_slice(other, clock_now()) &&
            works_with_short_slice(group, clock_now()))
            device->clashes++;
}
