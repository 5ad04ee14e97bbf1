/* A program made ready for this worker: its addresses resolved, and its graphs. */
#pragma once

#include "core/pacing/costs.h"
#include "daemon/link/program.h"
#include "proto/limits.h"

enum {
    ROUTINE_GRAPHS = 4
};

/* A run of struct program_patch. */
struct patches {
    const char *data;
    size_t bytes;
};

struct routine_step {
    struct operation operation;
    struct work_key key;
    bool sliceable;
    uint32_t block_offset_at; /* among its arguments */
};

struct routine_graph {
    struct graph *graph; /* NULL if the back end could not make it */
    bool unusable;       /* an update failed, so its arguments are unknown */
    struct cu_set cus;
    char *patches; /* those that it holds now */
    size_t patch_bytes;
};

struct routine {
    uint64_t id;
    struct program *program;
    struct routine_step *steps;
    size_t step_count;
    bool computes;  /* some step is not a transfer */
    bool transfers; /* some step is */
    uint64_t shape;
    struct routine_graph graphs[ROUTINE_GRAPHS];
    size_t graph_count;
};

/* Where a patched launch keeps its arguments. */
struct argument_block {
    _Alignas(16) char bytes[ARGUMENT_BYTES_MAX];
};

/* Returns NULL when out of memory. The caller fills routine->program, then resolves it. */
struct routine *routine_new(uint64_t id, size_t program_bytes);
int routine_resolve(struct routine *routine, struct reason *why);
void routine_free(struct routine *routine);

/* Whether it is a copy with host memory at one end or both. */
bool is_transfer(const struct operation *operation);

struct routine_step routine_step(const struct routine *routine, size_t index,
                                 struct patches patches, struct argument_block *block);

/* Makes a launch the slice of so many blocks along x, from the first. */
void routine_slice(struct routine_step *step, uint32_t first, uint32_t blocks,
                   struct argument_block *block);

/* The whole routine as a graph for these CUs, with these patches; NULL if there can be none. */
struct graph *routine_graph(struct routine *routine, struct stream *stream,
                            const struct cu_set *cus, struct patches patches);
