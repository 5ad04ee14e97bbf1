/*
 * Sets the hardware time slice of this process's own context on an NVIDIA GPU, with the
 * unprivileged control call that libcuda makes when it creates the context. The call needs handles
 * that only libcuda knows, so timeslice.c defines an ioctl() that records them. For that reason
 * only the gate and gpuarbd link this module. A slice ends with its context, and affects no other
 * process.
 */
#pragma once

#include "base/clock.h"
#include "base/reason.h"

/* The slice that libcuda gives the compute channels of a new context. */
#define DEFAULT_SLICE_NS (2048 * USEC)

/*
 * Restoring a context on the GPU takes most of this time. With a shorter slice, two contexts can
 * keep each other from ever making progress.
 */
#define SHORTEST_SLICE_NS (128 * USEC)
#define LONGEST_SLICE_NS SEC

/* Under MPS the driver accepts a slice to no effect, so callers must ask CUDA about MPS. */
#define NO_SLICE_UNDER_MPS "under MPS, programs run at the same time and have no time slices"

/*
 * Sets the slice of this process's context on the GPU with this UUID, and verifies it by reading it
 * back. A slice of 0 restores the default. The call takes about a millisecond, or no time if
 * nothing changes. After a failure the context has its default slice. Once the driver has refused,
 * every later call fails with the same reason.
 */
int timeslice_set(const char *uuid, int64_t slice_ns, struct reason *why);
