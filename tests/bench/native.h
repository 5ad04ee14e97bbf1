/* A vendor's driver used directly, as by a program without gpuarb: one stream of the first GPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/reason.h"

enum {
    NATIVE_MARKS = 16,
};

/* A kernel of workloads.c. */
struct launch {
    const char *kernel;
    uint32_t blocks, threads;
    int32_t rounds; /* 0 for a kernel without parameters; otherwise they are (sink, rounds) */
};

struct native {
    const char *backend;

    /* Once in a process. The image has a NUL after it. An urgent stream has the top priority. */
    int (*open)(const void *image, const struct launch *launch, bool urgent, struct reason *why);
    int (*launch)(struct reason *why);
    int (*synchronize)(struct reason *why);

    /* Records a non-timing event, and polls until it has been reached. */
    int (*mark)(unsigned mark, struct reason *why);
    int (*await_mark)(unsigned mark, struct reason *why);
};

extern const struct native cuda_native;
extern const struct native hip_native __attribute__((weak));
