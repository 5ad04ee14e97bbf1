/*
 * One call of a hooked entry point: how the gate classifies it, and what the gate does around it.
 */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "core/pacing/costs.h"
#include "proto/lease_page.h"

/* The gate ignores smaller copies, which take less time than pacing them would. */
#define LARGE_COPY_BYTES (64 * KIB)

enum call_action {
    CALL_PASS,
    CALL_LAUNCH,
    CALL_UNPACED, /* a launch on streams that the gate cannot see */
    CALL_WAIT,    /* the program waits for the device, so the job may be over */
    CALL_POLL,    /* the program asks whether some work has ended */

    /* These change streams or contexts. */
    CALL_BEGIN_CAPTURE,
    CALL_JOIN_CAPTURE, /* a stream waits for an event, which may be part of a capture */
    CALL_END_CAPTURE,
    CALL_DROP_STREAM,

    /* These may destroy a context. */
    CALL_DROP_CONTEXT,
    CALL_DROP_GREEN_CONTEXT,
    CALL_RELEASE_PRIMARY_CONTEXT,
    CALL_RESET_PRIMARY_CONTEXT,
    CALL_RESET_CURRENT_DEVICE,
};

struct hooked_call;

/* Further work around a call, by a part of the gate that lies above this file. */
struct call_extension {
    /* Returns false to keep the call from the driver, having set the call's result. */
    bool (*begin)(struct hooked_call *call);
    void (*end)(
        struct hooked_call *call); /* only if begin() returned true; may change the result */
};

/* Keeps a swappable program's calls off the GPU while its memory is elsewhere. */
struct call_guard {
    void (*await)(const struct hooked_call *call); /* blocks until the call could enter */
    bool (*enter)(struct hooked_call *call);       /* never blocks for memory; may set `guarded` */
    void (*leave)(const struct hooked_call *call); /* only if `guarded` was set */

    void (*note_caller)(const void *caller); /* code at that address is looking the driver up */
    void *(*wrap_unknown)(const char *name, void *function); /* returns what the program gets */
};

struct hooked_call {
    enum call_action action;
    enum launch_kind kind;
    union {
        void *stream, *context;
        int device;
    };
    uint64_t shape; /* a hash of the parameters that determine the launch's cost */
    size_t bytes;
    bool divisible;
    bool waits;          /* the call may block until its work is over */
    bool touches_memory; /* device memory, although the call is no launch or copy */

    /* A divisible copy is made in pieces: `done` bytes have gone, and `piece` bytes go next. */
    size_t done, piece;

    struct call_extension *extension;     /* NULL for most calls */
    struct memory_account *asks_for_room; /* while the call is repeated because the GPU is full */
    unsigned result;
    bool answered; /* the extension has kept the call from the driver */
    bool guarded;
    bool repeats; /* the guard has kept the call from the driver, for now */

    struct hook *hook;
    bool nested; /* the runtime made this call from within another hooked call */
    struct stream_state *state;
    struct work_key key;
    int64_t cost_ns;
    bool paced, timed;
    struct _pthread_cleanup_buffer cleanup; /* in case the real function is cancelled */
};

/*
 * Called before the real function. Blocks for as long as the daemon and the pacer require. Returns
 * the function to call, which is `real` unless the call is nested. Returns NULL if the gate has
 * answered the call itself.
 */
void *call_begin(struct hooked_call *call, struct hook *hook, void *real);

/* Called after the real function. Returns true to make the call again, or its next piece. */
bool call_end(struct hooked_call *call);

static inline struct hooked_call plain_call(enum call_action action, void *stream)
{
    return (struct hooked_call){ .action = action, .stream = stream };
}

static inline uint64_t extent_of(uint64_t x, uint64_t y, uint64_t z)
{
    return x ^ y << 32 ^ z << 48;
}

static inline struct hooked_call launch_call(enum launch_kind kind, const void *function,
                                             uint64_t grid, uint64_t block, uint64_t shared_bytes,
                                             void *stream)
{
    return (struct hooked_call){
        .action = CALL_LAUNCH,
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

/*
 * Describes a copy or a fill. The high bits of the addresses serve as its shape, because they tell
 * well enough which kinds of memory are involved.
 */
static inline struct hooked_call copy_call(uint64_t to, uint64_t from, size_t bytes, void *stream,
                                           unsigned flags)
{
    if (bytes < LARGE_COPY_BYTES) {
        return (struct hooked_call){ .action = flags & COPY_WAITS ? CALL_WAIT : CALL_PASS,
                                     .bytes = bytes };
    }
    return (struct hooked_call){
        .action = CALL_LAUNCH,
        .kind = LAUNCH_COPY,
        .stream = stream,
        .shape = extent_of(to / GIB, from / GIB, 0),
        .bytes = bytes,
        .divisible = flags & COPY_DIVISIBLE,
        .waits = flags & COPY_WAITS,
    };
}

/* Describes a copy whose size the gate does not work out. Its cost is learned under `shape`. */
static inline struct hooked_call opaque_copy_call(uint64_t shape, void *stream, unsigned flags)
{
    struct hooked_call call = copy_call(0, 0, LARGE_COPY_BYTES, stream, flags);

    call.shape = ~shape;
    return call;
}

static inline struct hooked_call batch_call(const size_t *sizes, size_t count, void *stream)
{
    size_t bytes = 0;

    for (size_t i = 0; sizes && i < count; i++)
        bytes += sizes[i];
    return copy_call(0, 0, bytes, stream, COPY_ASYNC);
}

/* Shorthand for the rows in cuda_hooks.h and hip_hooks.h. */
#define LIST_OF(...) __VA_ARGS__
#define WAIT_CALL plain_call(CALL_WAIT, NULL)
#define POLL_CALL plain_call(CALL_POLL, NULL)
#define UNPACED_CALL plain_call(CALL_UNPACED, NULL)
#define STREAM_WAIT_CALL plain_call(capture_in_progress() ? CALL_JOIN_CAPTURE : CALL_PASS, stream)
#define DEVICE_CALL(action_, device_)                                                              \
    ((struct hooked_call){ .action = (action_), .device = (device_) })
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
