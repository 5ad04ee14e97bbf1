/* A task is an operation divided into numbered blocks, which any threads may run in any order. */
#pragma once

#include <stdatomic.h>

#include "daemon/backend/backend.h"
#include "proto/limits.h"

struct cpu_task {
    struct operation operation;
    uint64_t blocks; /* at least 1; a block of a copy or a fill is a range of its bytes */
    struct span span;
    unsigned char arguments[ARGUMENT_BYTES_MAX];
};

/* The blocks from first up to, but not including, end. */
struct block_range {
    uint64_t first, end;
};

/* The state of a thread that runs blocks. */
struct block_context {
    unsigned cu;
    void *shared;
    const atomic_uint *generation; /* the thread stops once this differs from seen_generation */
    unsigned seen_generation;
};

static inline bool block_context_stale(const struct block_context *context)
{
    return atomic_load_explicit(context->generation, memory_order_relaxed) !=
           context->seen_generation;
}

/* A device address is a host address. */
static inline void *pointer_to(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Copies the operation and its arguments into the task. */
void cpu_task_init(struct cpu_task *task, const struct operation *operation);

/* Runs at least one block, and leaves in *range the blocks that did not run. */
void cpu_task_run(const struct cpu_task *task, struct block_range *range,
                  const struct block_context *context);
