/*
 * Gives the memory of a past burst back to the kernel. The C library would do that all at once, in
 * free() or malloc_trim(), which takes the event loop many milliseconds.
 */
#pragma once

#include "daemon/state/daemon.h"

struct heap_trimmer {
    const char *heap_start;
    int64_t due_ns;          /* NEVER unless a trim is waiting or under way */
    struct borrowed *blocks; /* the free memory that this trim has dealt with so far */
    bool has_reached_top;
    unsigned returned; /* how many of the blocks have been freed again */
};

/* Also stops the C library from trimming the heap itself. */
void heap_trimmer_init(struct heap_trimmer *trimmer);
void heap_trimmer_clear(struct heap_trimmer *trimmer);

/* Takes one short step if any is due. Returns when the next step is due. */
int64_t heap_trimmer_run(struct heap_trimmer *trimmer, struct daemon *daemon);

/* Returns all free memory at once, including small pieces, if the heap is small enough for that. */
void heap_trimmer_trim_small_heap(const struct heap_trimmer *trimmer);
