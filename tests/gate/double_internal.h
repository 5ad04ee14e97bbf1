/* What the files of libcuda's double share. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "tests/gate/double.h"
#include "tests/gate/nvidiactl.h"

static inline void double_require(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "libcuda's double: %s\n", complaint);
        abort();
    }
}

/* The number of the GPU that this process knows by that ordinal. */
unsigned double_gpu_of(CUdevice device);
bool double_has_lost_a_gpu(void);

/* Returns the number in an environment variable, or the usual value. */
int double_setting(const char *variable, int usual);

CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxGetDevice(CUdevice *device);
CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes);
CUresult cuMemFree_v2(CUdeviceptr address);
CUresult cuStreamIsCapturing(CUstream handle, unsigned *capturing);
CUresult double_launch_copy(size_t bytes, CUstream stream, bool per_thread);
CUresult double_synchronize(CUstream handle, bool per_thread);

/* For a call that invalidates any open capture, unless the thread's capture mode is relaxed. */
void double_note_unsafe_call(void);

/* double_failures.c */

CUresult double_planned_failure(const char *symbol);

/* The first statement of a function that double_fail() can name. */
#define MAY_FAIL()                                                                                 \
    do {                                                                                           \
        CUresult failure_ = double_planned_failure(__func__);                                      \
                                                                                                   \
        if (failure_)                                                                              \
            return failure_;                                                                       \
    } while (0)

/* double_capacity.c */

struct double_user {
    int pid;
    uint64_t bytes;
};

uint64_t double_gpu_bytes(void);
bool double_take_memory(CUdevice device, uint64_t bytes);
void double_return_memory(CUdevice device, uint64_t bytes);
unsigned double_list_users(unsigned gpu, struct double_user *users, unsigned capacity);

/* double_memory.c */

/* Returns a new anonymous mapping, or NULL. */
void *double_map_bytes(size_t bytes, int protection);
bool double_take_context_memory(CUdevice device);
void double_return_context_memory(CUcontext context, CUdevice device);

/* double_virtual.c */

bool double_find_mapping(CUdeviceptr address, CUdeviceptr *start, size_t *bytes);

/* double_pools.c */

/* Gives back what pools have above their thresholds, as the driver does at a synchronisation. */
void double_release_pools(void);

/* double_channels.c. These do nothing where there is no control device. */

/* A context's channel groups. */
struct channels {
    CUdevice device;
    uint32_t groups[GROUPS_PER_CONTEXT]; /* the first is for kernels */
    struct nvidiactl_object *compute;    /* NULL while there are none */
};

void channels_open_device(void);
void channels_create(struct channels *channels, CUdevice device);
void channels_destroy(struct channels *channels);
void channels_note_work(const struct channels *channels, int64_t until_ns);
void channels_note_timed_event(const struct channels *channels);

/* double_worker.c */

/* Does what one of the worker's kernels does. Returns any kernel in the form that double.h gives.
 */
const void *double_run_kernel(CUfunction function, void **parameters, void **extra);
