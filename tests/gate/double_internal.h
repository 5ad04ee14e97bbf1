/* What the files of libcuda's double share. */
#pragma once

#include "tests/gate/double.h"
#include "tests/gate/nvidiactl.h"

void double_require(bool condition, const char *complaint);

/* The number of the GPU that this process knows by that ordinal. */
unsigned double_gpu_of(CUdevice device);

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
