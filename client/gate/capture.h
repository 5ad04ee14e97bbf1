/*
 * The program's stream captures. A careless call of the gate's would invalidate a capture. While
 * any is open, the gate therefore records no event, and asks only about streams that take no part
 * in a capture. Every function here needs the gate's lock, except the first.
 */
#pragma once

#include "client/common/gpu_runtime.h"
#include "client/gate/gate.h"

static inline bool capture_in_progress(void)
{
    return atomic_load_explicit(&gate.capture_count, memory_order_relaxed);
}

/* The stream must have been located. */
void capture_begin(const struct gpu_stream *stream);
void capture_end(const struct gpu_stream *stream);

/* Ends the captures of a context that has been destroyed. */
void captures_drop(const struct gpu_runtime *runtime, const void *context);

/* These surround each call by which a stream may become part of a capture. */
void capture_begin_joining(void);
void capture_end_joining(void);

/*
 * Does the runtime's query() while a capture is open. Returns a capture error if that is not safe.
 * The stream's handle is ignored if it has been destroyed.
 */
unsigned capture_query(const struct gpu_stream *stream, bool destroyed, void *event);
