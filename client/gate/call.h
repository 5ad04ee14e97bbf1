/* One call of a hooked entry point: what it means to the gate, and the gate's part in it. */
#pragma once

#include "base/hash.h"
#include "core/pacing/costs.h"
#include "proto/lease_page.h"

/* Smaller copies take no longer than holding them would. */
#define LARGE_COPY_BYTES (64 * KIB)

enum action {
    ACTION_PASS,
    ACTION_LAUNCH,
    ACTION_UNPACED, /* a launch that the gate can only count */
    ACTION_WAIT,    /* for the device, so the job may be over */
    ACTION_BEGIN_CAPTURE,
    ACTION_END_CAPTURE,
    ACTION_DROP_STREAM,
    ACTION_DROP_CONTEXT,
};

struct call {
    enum action action;
    enum launch_kind kind;
    void *stream;
    uint64_t shape; /* a hash of what its time depends on */
    size_t bytes;
    bool divisible;
    bool waits; /* it may return only when the work is over */

    /* The bytes of a divisible copy that have gone, and that are to go now. */
    size_t done, piece;

    struct hook *hook;
    bool nested; /* made by the runtime, from within another */
    struct lane *lane;
    struct work_key key;
    int64_t cost_ns;
    bool paced, timed;
};

/* Holds the caller for as long as the arbiter and the pacer want. */
void call_begin(struct call *call, struct hook *hook);

/* True if there is another piece to go. */
bool call_end(struct call *call, unsigned result);

static inline struct call plain_call(enum action action, void *stream)
{
    return (struct call){ .action = action, .stream = stream };
}

static inline uint64_t extent_of(uint64_t x, uint64_t y, uint64_t z)
{
    return x ^ y << 32 ^ z << 48;
}

static inline struct call launch_call(enum launch_kind kind, const void *function, uint64_t grid,
                                      uint64_t block, uint64_t shared_bytes, void *stream)
{
    return (struct call){
        .action = ACTION_LAUNCH,
        .kind = kind,
        .stream = stream,
        .shape = hash_mix(hash_mix(hash_mix(shared_bytes, 0), (uintptr_t)function) + grid, block),
    };
}

enum {
    COPY_ASYNC = 0,
    COPY_WAITS = 1 << 0,
    COPY_DIVISIBLE = 1 << 1,
};

/* Also for fills. An address's high bits tell, well enough, what sort of memory it is in. */
static inline struct call copy_call(uint64_t to, uint64_t from, size_t bytes, void *stream,
                                    unsigned flags)
{
    if (bytes < LARGE_COPY_BYTES) {
        return (struct call){ .action = flags & COPY_WAITS ? ACTION_WAIT : ACTION_PASS,
                              .bytes = bytes };
    }
    return (struct call){
        .action = ACTION_LAUNCH,
        .kind = LAUNCH_COPY,
        .stream = stream,
        .shape = extent_of(to / GIB, from / GIB, 0),
        .bytes = bytes,
        .divisible = flags & COPY_DIVISIBLE,
        .waits = flags & COPY_WAITS,
    };
}

/* Parts of the rows in cuda_hooks.h and hip_hooks.h. */
#define WAIT_CALL plain_call(ACTION_WAIT, NULL)
#define UNPACED_CALL plain_call(ACTION_UNPACED, NULL)
#define DROP_CONTEXT_CALL plain_call(ACTION_DROP_CONTEXT, NULL)
#define GRID_PARAMETERS                                                                            \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,         \
        unsigned block_z
#define GRID_ARGUMENTS grid_x, grid_y, grid_z, block_x, block_y, block_z
#define GRID_CALL(kind)                                                                            \
    launch_call(kind, function, extent_of(grid_x, grid_y, grid_z),                                 \
                extent_of(block_x, block_y, block_z), shared_bytes, stream)
#define PIECE_OF(address) ((__typeof__(address))((uintptr_t)(address) + call.done))
#define LINEAR_CALL(stream, flags)                                                                 \
    copy_call((uintptr_t)to, (uintptr_t)from, bytes, stream, COPY_DIVISIBLE | (flags))
