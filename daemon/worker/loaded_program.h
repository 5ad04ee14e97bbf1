/* A program made ready for this worker: its addresses resolved, and its graphs. */
#pragma once

#include "core/pacing/costs.h"
#include "daemon/link/program.h"
#include "proto/limits.h"

enum {
    CACHED_GRAPHS_MAX = 4
};

/* A run of struct program_patch. */
struct patches {
    const char *data;
    size_t bytes;
};

struct loaded_step {
    struct operation operation;
    struct work_key key;
    bool sliceable;
    uint32_t block_offset_at; /* among its arguments */
};

struct cached_graph {
    struct graph *graph; /* NULL if the back end could not make it */
    bool unusable;       /* an update failed, so its arguments are unknown */
    struct cu_set cus;
    char *patches; /* those that it holds now */
    size_t patch_bytes;
};

struct loaded_program {
    uint64_t id;
    struct program *program;
    struct loaded_step *steps;
    size_t step_count;
    bool computes;  /* some step is not a transfer */
    bool transfers; /* some step is */
    uint64_t shape;
    struct cached_graph graphs[CACHED_GRAPHS_MAX];
    size_t graph_count;
};

/* Where a patched launch keeps its arguments. */
struct argument_block {
    _Alignas(16) char bytes[ARGUMENT_BYTES_MAX];
};

/* Returns NULL when out of memory. The caller fills loaded->program, then resolves it. */
struct loaded_program *loaded_program_new(uint64_t id, size_t program_bytes);
int loaded_program_resolve(struct loaded_program *loaded, struct reason *why);
void loaded_program_free(struct loaded_program *loaded);

/* Whether it is a copy with host memory at one end or both. */
bool operation_is_transfer(const struct operation *operation);

struct loaded_step loaded_program_step(const struct loaded_program *loaded, size_t index,
                                       struct patches patches, struct argument_block *block);

/* Makes a launch the slice of so many blocks along x, from the first. */
void loaded_step_slice(struct loaded_step *step, uint32_t first, uint32_t blocks,
                       struct argument_block *block);

/* The whole loaded as a graph for these CUs, with these patches; NULL if there can be none. */
struct graph *loaded_program_graph(struct loaded_program *loaded, struct stream *stream,
                                   const struct cu_set *cus, struct patches patches);
