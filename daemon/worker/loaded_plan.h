/* A plan that is ready to run in this worker: its addresses resolved, and its graphs cached. */
#pragma once

#include "core/pacing/launcher.h"
#include "daemon/link/packed_plan.h"
#include "proto/limits.h"

enum {
    CACHED_GRAPHS_MAX = 4
};

/* A job's changes to its kernels' arguments: struct packed_patch entries, each with a value. */
struct patches {
    const char *data;
    size_t bytes;
};

struct loaded_step {
    struct operation operation;
    struct step_traits traits; /* before patches; a kernel's unit depends on the job's CUs */
    uint32_t block_offset_at;  /* where a sliceable kernel's arguments hold its first block */
};

struct cached_graph {
    struct graph *graph; /* NULL if the back end could not make the graph */
    bool unusable;       /* an update failed, so the graph's arguments are unknown */
    struct cu_set cus;
    char *patches; /* the patches that were last applied to the graph */
    size_t patch_bytes;
};

struct loaded_plan {
    uint64_t id;
    struct packed_plan *plan;
    struct loaded_step *steps;
    size_t step_count;
    size_t transfer_count; /* steps that copy to or from host memory */
    struct cached_graph graphs[CACHED_GRAPHS_MAX];
    size_t graph_count;
};

/* Room for a private copy of a launch's arguments. */
struct argument_block {
    _Alignas(16) char bytes[ARGUMENT_BYTES_MAX];
};

/* Returns NULL when out of memory. The caller fills in the plan member, and then resolves it. */
struct loaded_plan *loaded_plan_new(uint64_t id, size_t plan_bytes);
int loaded_plan_resolve(struct loaded_plan *loaded, struct reason *why);
void loaded_plan_free(struct loaded_plan *loaded);

/* The key under which the cost of a step, with these patches, is learned. */
struct work_key loaded_plan_key(const struct loaded_plan *loaded, size_t index,
                                struct patches patches);

/* The operation that runs a piece of a step. Its arguments may point into the block. */
struct operation loaded_plan_piece(const struct loaded_plan *loaded, size_t index,
                                   const struct piece *piece, struct patches patches,
                                   struct argument_block *block);

/* The whole plan as a graph for these CUs, with these patches; NULL if there can be none. */
struct graph *loaded_plan_graph(struct loaded_plan *loaded, struct stream *stream,
                                const struct cu_set *cus, struct patches patches);
