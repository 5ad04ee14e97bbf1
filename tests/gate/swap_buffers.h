/* The buffers of swap_program.c. Each is full of words that differ from all others. */
#pragma once

#include "client/gate/call.h"
#include "client/gate/cuda_hooks.h"
#include "tests/gate/double_internal.h"

#define DECLARE_HOOKED(symbol, name, since, per_thread, parameters, ...) CUresult symbol parameters;
#define DECLARE(name, suffix, parameters) CUresult name##suffix parameters;
CUDA_HOOKS(DECLARE_HOOKED)
CUDA_REQUIRED_FUNCTIONS(DECLARE)

enum {
    WRONG_RESULT = 9999, /* the driver has succeeded, but its answer or the data is wrong */
    SEGMENT_BYTES = 2 * DOUBLE_GRANULE,
    SEGMENTS_MAX = 16,
};

/* Returns from the calling function unless the call succeeds. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult result_ = (call);                                                                 \
                                                                                                   \
        if (result_)                                                                               \
            return result_;                                                                        \
    } while (0)

struct buffer {
    CUdeviceptr address;
    size_t bytes;
    uint64_t seed;

    /* An expandable buffer is made of segments, which are also mapped read-only at its alias. */
    CUdeviceptr alias;
    CUmemGenericAllocationHandle segments[SEGMENTS_MAX];
};

CUresult buffer_create(struct buffer *buffer, size_t bytes, bool expandable);
CUresult buffer_destroy(const struct buffer *buffer);

/* Gives the buffer new contents. */
CUresult buffer_write(struct buffer *buffer);

/* The first compares the contents through copies. The second reads them as a kernel would. */
CUresult buffer_check(const struct buffer *buffer);
CUresult buffer_check_in_place(const struct buffer *buffer);
