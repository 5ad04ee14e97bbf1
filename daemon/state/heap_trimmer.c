/*
 * A trim allocates the heap's free memory block by block, tells the kernel to drop each block's
 * pages, and then frees the blocks again. That leaves a page or two of each block, and the free
 * pieces that are smaller than a block, which malloc_trim() returns as the blocks are freed.
 */
#include "daemon/state/heap_trimmer.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

#define MAPPED_BYTES (256 * KIB) /* a larger allocation has a mapping of its own */
#define BLOCK_BYTES (192 * KIB)
#define WORTH_TRIMMING_BYTES (2 * MIB)
#define SMALL_HEAP_BYTES (8 * MIB)

/* Bursts that follow each other more closely than this reuse the memory. */
#define DELAY_NS SEC

enum {
    BLOCKS_PER_SWEEP = 32
};

struct borrowed {
    struct borrowed *next;
};

void heap_trimmer_init(struct heap_trimmer *trimmer)
{
    *trimmer = (struct heap_trimmer){ .heap_start = sbrk(0), .due_ns = NEVER };
    mallopt(M_TRIM_THRESHOLD, -1);
    mallopt(M_MMAP_THRESHOLD, (int)MAPPED_BYTES);
    mallopt(M_MXFAST, 0); /* or one later call merges all the small blocks that were freed */
}

/* malloc() turns to the top of the heap only when no other free memory is large enough. */
static bool borrow_block(struct heap_trimmer *trimmer)
{
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    struct borrowed *block = malloc(BLOCK_BYTES);
    uintptr_t start = (uintptr_t)block, skipped = round_up(start + sizeof(*block), page) - start;

    if (!block)
        return false;
    block->next = trimmer->blocks;
    trimmer->blocks = block;
    madvise((char *)block + skipped, (BLOCK_BYTES - skipped) / page * page, MADV_DONTNEED);
    return start >= (uintptr_t)trimmer->heap_start && start + 2 * BLOCK_BYTES < (uintptr_t)sbrk(0);
}

static bool return_block(struct heap_trimmer *trimmer)
{
    struct borrowed *block = trimmer->blocks;

    if (block)
        trimmer->blocks = block->next;
    free(block);
    return trimmer->blocks;
}

void heap_trimmer_clear(struct heap_trimmer *trimmer)
{
    while (return_block(trimmer))
        continue;
}

/* malloc_trim() makes a system call for each free piece, and many live objects mean many pieces. */
static void return_and_sweep(struct heap_trimmer *trimmer, const struct daemon *daemon)
{
    bool is_last = !return_block(trimmer);

    if ((is_last || ++trimmer->returned % BLOCKS_PER_SWEEP == 0) &&
        daemon->live_bytes < WORTH_TRIMMING_BYTES)
        malloc_trim(0);
    if (is_last)
        *trimmer = (struct heap_trimmer){ .heap_start = trimmer->heap_start, .due_ns = NEVER };
}

int64_t heap_trimmer_run(struct heap_trimmer *trimmer, struct daemon *daemon)
{
    if (trimmer->due_ns == NEVER && daemon->peak_bytes - daemon->live_bytes >= WORTH_TRIMMING_BYTES)
        trimmer->due_ns = clock_now() + DELAY_NS;
    if (trimmer->due_ns == NEVER || clock_now() < trimmer->due_ns)
        return trimmer->due_ns;

    if (!trimmer->blocks)
        daemon->peak_bytes = daemon->live_bytes;
    if (!trimmer->has_reached_top)
        trimmer->has_reached_top = !borrow_block(trimmer);
    else
        return_and_sweep(trimmer, daemon);
    return trimmer->due_ns;
}

void heap_trimmer_trim_small_heap(const struct heap_trimmer *trimmer)
{
    if ((uintptr_t)sbrk(0) < (uintptr_t)trimmer->heap_start + SMALL_HEAP_BYTES)
        malloc_trim(0);
}
