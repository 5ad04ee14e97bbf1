/* CUDA or HIP, as the gate uses it: the library that the program has loaded, never one of ours. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/dl.h"

enum {
    UUID_BYTES = 48,
};

/* The two vendors agree on these. */
enum {
    RESULT_NOT_INITIALIZED = 3,
    RESULT_CAPTURE_WRONG_THREAD = 908,
};
#define LEGACY_STREAM ((void *)1)
#define PER_THREAD_STREAM ((void *)2)

struct stream {
    struct runtime *runtime;
    void *context;    /* for HIP, the device's ordinal */
    void *handle;     /* NULL for the legacy stream */
    uintptr_t thread; /* whose PER_THREAD_STREAM it is; otherwise 0 */
};

/* Any thread may make these calls, and keeps its current context. */
struct runtime {
    const char *library_name;  /* how its file's name starts */
    struct hook *const *hooks; /* ends with NULL */

    const struct dl_function *functions;
    size_t function_count;
    _Atomic(void *) library;
    atomic_bool ready; /* the functions have been found */
    void *pointers;

    /* Finds the context. False if the stream is capturing, or the launch is bound to fail. */
    bool (*locate)(struct stream *stream);
    int (*identify)(const struct stream *stream, char uuid[UUID_BYTES], struct reason *why);

    /* NULL where contexts have no time slices. It fills in why if this context has none. */
    void (*check_time_slices)(const struct stream *stream, struct reason *why);

    /* Makes the event if it is NULL. */
    bool (*record)(const struct stream *stream, void **event, bool timed);
    void (*destroy)(const struct stream *stream, void *event);

    /* The event, or with NULL the whole stream. Work that has failed is over too. */
    bool (*is_over)(const struct stream *stream, void *event);
    bool (*elapsed)(const struct stream *stream, void *from, void *to, float *ms);
};

extern struct runtime cuda_runtime, hip_runtime;

/*
 * These enter the dynamic loader, whose lock is held while constructors run, and those may launch:
 * the caller must not hold the gate's lock.
 */

/* The library's own definition; NULL if it has none or is not loaded. */
void *runtime_symbol(struct runtime *runtime, const char *symbol);

/* What the program would have been linked to without the gate, or NULL. */
void *runtime_next_symbol(struct runtime *runtime, const char *symbol);

/* Finds the functions that the calls above need, or warns once that one is missing. */
bool runtime_load(struct runtime *runtime);

static inline bool stream_equal(const struct stream *a, const struct stream *b)
{
    return a->handle == b->handle && a->context == b->context && a->thread == b->thread &&
           a->runtime == b->runtime;
}
