/* The native baseline uses a vendor's driver directly, without gpuarb, on one stream of GPU 0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/reason.h"
#include "core/cu_set.h"

enum {
    NATIVE_EVENTS = 16,
};

/* A kernel of workloads.c, or an upload from pinned memory. */
struct launch {
    const char *kernel;
    uint32_t blocks, threads;
    int32_t rounds; /* if 0, the kernel has no parameters; otherwise it takes (sink, rounds) */
    bool sliceable; /* the kernel takes a block offset as its third parameter */
    bool built_in;  /* use gpuarbd's built-in kernel, which takes only the rounds */
    uint64_t upload_bytes;
};

struct native_stream {
    bool urgent;       /* give the stream the highest priority */
    struct cu_set cus; /* empty for all */
};

struct native {
    const char *backend;

    /* Call this once in a process. The image must be followed by a NUL. */
    int (*open)(const void *image, const struct launch *launch, const struct native_stream *spec,
                struct reason *why);
    int (*launch)(struct reason *why);
    int (*synchronize)(struct reason *why);

    /*
     * record_event() records one of NATIVE_EVENTS events without timing, and await_event() polls
     * until the stream reaches it. Neither works on a stream that is confined to some CUs.
     */
    int (*record_event)(unsigned event, struct reason *why);
    int (*await_event)(unsigned event, struct reason *why);
};

extern const struct native cuda_native;
extern const struct native hip_native __attribute__((weak));
