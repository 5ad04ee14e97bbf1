/* A vendor's driver used directly, as by a program without gpuarb: one stream of the first GPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/reason.h"
#include "core/cu_set.h"

enum {
    NATIVE_MARKS = 16,
};

/* A kernel of workloads.c, or an upload from pinned memory. */
struct launch {
    const char *kernel;
    uint32_t blocks, threads;
    int32_t rounds; /* 0 for a kernel without parameters; otherwise they are (sink, rounds) */
    bool sliceable; /* a block offset follows those */
    bool built_in;  /* gpuarbd's own kernel instead, which takes only the rounds */
    uint64_t upload_bytes;
};

struct native_stream {
    bool urgent;       /* it has the top priority */
    struct cu_set cus; /* empty for all */
};

struct native {
    const char *backend;

    /* Once in a process. The image has a NUL after it. */
    int (*open)(const void *image, const struct launch *launch, const struct native_stream *spec,
                struct reason *why);
    int (*launch)(struct reason *why);
    int (*synchronize)(struct reason *why);

    /* Records a non-timing event, and polls until it has been reached. Not for a confined stream.
     */
    int (*mark)(unsigned mark, struct reason *why);
    int (*await_mark)(unsigned mark, struct reason *why);
};

extern const struct native cuda_native;
extern const struct native hip_native __attribute__((weak));
