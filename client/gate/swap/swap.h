/*
 * Under `gpuarbctl run --swappable`, the gate can move a program's CUDA memory to the host and back
 * at the same addresses. docs/reference/memory.md says what users see.
 *
 *     linear.c     cuMemAlloc()'s memory, made of chunks
 *     virtual.c    the program's own use of the virtual memory API, with a chunk for each handle
 *     chunk.c      a piece of device memory that can be moved
 *     move.c       moving many chunks at the speed of the bus
 *     barrier.c    keeping the program off the GPU while some of its memory is away
 *     eviction.c   an eviction and a return, from start to end
 *     orders.c     the thread that carries out the daemon's orders, and reports to the daemon
 *     unmovable.c  noticing what would break if the memory moved
 *
 * The memory lock guards the chunks, and is held for a whole move. The context lock comes before
 * it.
 */
#pragma once

#include "client/gate/memory/account.h"
#include "client/gate/settings.h"

/* The movable memory that the program has on one GPU. It is never freed. */
struct swap_gpu {
    struct list link;
    struct memory_account *account;
    struct list chunks;
    struct cuda_allocation linear; /* the properties of memory that stands in for cuMemAlloc()'s */
    size_t granule;
    uint64_t peers;    /* a bit for each other GPU that may use its linear memory */
    unsigned exported; /* chunks that another process may have mapped */
    struct order_channel *orders;
    uint64_t heartbeat; /* changes while a move lasts */
    bool cannot_return; /* its context failed during this return; the return lock guards this */

    /* The threads of a move change the last two. */
    uint64_t bytes;
    _Atomic uint64_t swapped_bytes, host_bytes;
};

extern struct list swap_gpus;

/*
 * Call without any lock. Returns the GPU on which to make movable memory, or NULL if the memory
 * should be the driver's ordinary kind.
 */
struct swap_gpu *swap_gpu_of(struct memory_account *account);

/*
 * The gate's threads hold this lock while they use the program's contexts, and the program's
 * threads while they destroy one.
 */
void swap_lock_contexts(void);
void swap_unlock_contexts(void);

/*
 * Call with both locks. Drops the memory lock while it waits for the work in the account's context,
 * if it has one.
 */
CUresult swap_await_context(const struct memory_account *account);
