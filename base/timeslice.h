/*
 * Sets the hardware time slice of this process's own context on an NVIDIA GPU, with the
 * unprivileged control call that libcuda makes when it creates the context. The call needs handles
 * that only libcuda knows, so timeslice.c defines ioctl() and watches them go by. For that reason
 * only the gate and gpuarbd link it. A slice ends with its context, and affects no other process.
 */
#pragma once

#include "base/clock.h"
#include "base/reason.h"

/* What libcuda gives the compute channels of a new context. */
#define DEFAULT_SLICE_NS (2048 * USEC)

/* Restoring a context takes most of this. With less, two contexts can stop each other for good. */
#define SHORTEST_SLICE_NS (128 * USEC)
#define LONGEST_SLICE_NS SEC

/* The calls succeed there too, so callers must ask CUDA whether MPS is in use. */
#define NO_SLICE_UNDER_MPS "under MPS, programs run at the same time and have no time slices"

/*
 * Gives the context on that GPU this slice, or with 0 its default, and reads the slice back. It
 * takes about a millisecond, and no time if nothing has changed. After a failure the context has
 * its default. Once the driver has refused, every later call fails with the same reason.
 */
int timeslice_set(const char *uuid, int64_t slice_ns, struct reason *why);
