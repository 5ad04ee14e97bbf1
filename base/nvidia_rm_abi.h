/*
 * The little that gpuarb knows of the ioctls of NVIDIA's resource manager, /dev/nvidiactl. They are
 * declared in nvos.h, ctrla06c.h and ctrl2080gpu.h of NVIDIA's open-gpu-kernel-modules.
 *
 * Each library in a process is a client of the resource manager, and owns a tree of objects. A GPU
 * is a device object. Its children include one subdevice, and each context's channel groups: one
 * for kernels and several for copies. The time slice is a property of a channel group.
 */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

enum {
    RM_IOCTL_TYPE = 'F',
    RM_ESCAPE_FREE = 0x29,
    RM_ESCAPE_CONTROL = 0x2a,
    RM_ESCAPE_ALLOC = 0x2b,

    RM_CLASS_SUBDEVICE = 0x2080,
    RM_CLASS_CHANNEL_GROUP = 0xa06c,

    RM_GID_BINARY = 2,
};

#define RM_GET_GID UINT32_C(0x2080014a)
#define RM_SCHEDULE UINT32_C(0xa06c0101)      /* never sent; shows that a group is in use */
#define RM_SET_TIMESLICE UINT32_C(0xa06c0103) /* SET and GET take a uint64_t of microseconds */
#define RM_GET_TIMESLICE UINT32_C(0xa06c0104)

struct rm_control {
    uint32_t client, object, command, flags;
    _Alignas(8) uint64_t parameters; /* a pointer */
    uint32_t parameter_bytes;
    uint32_t status; /* 0 for success */
};

struct rm_free {
    uint32_t client, parent, object, status;
};

/* The members with which both versions of the allocation parameters begin. */
struct rm_alloc {
    uint32_t client, parent, object, class;
};

/* The parameters of RM_GET_GID, which gives a GPU's UUID. */
struct rm_gid {
    uint32_t index, flags, length;
    uint8_t data[256];
};

#define RM_IOCTL_CONTROL _IOWR(RM_IOCTL_TYPE, RM_ESCAPE_CONTROL, struct rm_control)
#define RM_IOCTL_FREE _IOWR(RM_IOCTL_TYPE, RM_ESCAPE_FREE, struct rm_free)
