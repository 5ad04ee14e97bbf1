#include "daemon/backend/cpu/task.h"

#include <assert.h>
#include <string.h>

#define GPUARB_KERNEL_LOADER
#include <gpuarb_kernel.h>

#include "base/clock.h"

#define MEMORY_BLOCK_BYTES (64 * KIB)

static uint64_t count_blocks(const struct operation *operation)
{
    const uint32_t *grid = operation->launch.grid;

    if (operation->kind == OPERATION_LAUNCH)
        return (uint64_t)grid[0] * grid[1] * grid[2];
    if (operation->kind == OPERATION_COPY)
        return MAX(divide_up(operation->copy.bytes, MEMORY_BLOCK_BYTES), 1);
    return MAX(divide_up(operation->fill.bytes, MEMORY_BLOCK_BYTES), 1);
}

void cpu_task_init(struct cpu_task *task, const struct operation *operation)
{
    assert(operation->kind != OPERATION_GRAPH);
    task->operation = *operation;
    task->blocks = count_blocks(operation);
    task->span = (struct span){ 0 };
    assert(task->blocks > 0);
    if (operation->kind != OPERATION_LAUNCH)
        return;
    if (operation->launch.kernel->argument_bytes)
        memcpy(task->arguments, operation->launch.arguments,
               operation->launch.kernel->argument_bytes);
    task->operation.launch.arguments = task->arguments;
}

static uint64_t kernel_clock(void)
{
    return (uint64_t)clock_now();
}

static struct gpuarb_dim3 nth_block(uint64_t n, const uint32_t grid[3])
{
    return (struct gpuarb_dim3){
        .x = (uint32_t)(n % grid[0]),
        .y = (uint32_t)(n / grid[0] % grid[1]),
        .z = (uint32_t)(n / grid[0] / grid[1]),
    };
}

static void run_kernel(const struct operation *operation, struct block_range *range,
                       const struct block_context *context)
{
    const struct gpuarb_cpu_kernel *kernel = operation->launch.kernel->function;
    const uint32_t *grid = operation->launch.grid, *threads = operation->launch.block;
    struct gpuarb_cpu_block block = {
        .grid_size = { grid[0], grid[1], grid[2] },
        .block_size = { threads[0], threads[1], threads[2] },
        .index = nth_block(range->first, grid),
        .cu = context->cu,
        .shared = context->shared,
        .clock_ns = kernel_clock,
    };

    do {
        kernel->run_block(&block, operation->launch.arguments);
        range->first++;
        if (++block.index.x == grid[0]) /* dividing costs more than a tiny block does */
            block.index = nth_block(range->first, grid);
    } while (range->first < range->end && !block_context_stale(context));
}

static void run_memory_block(const struct operation *operation, uint64_t offset)
{
    if (operation->kind == OPERATION_COPY)
        memcpy(pointer_to(operation->copy.to.address + offset),
               pointer_to(operation->copy.from.address + offset),
               MIN(operation->copy.bytes - offset, MEMORY_BLOCK_BYTES));
    else
        memset(pointer_to(operation->fill.to.address + offset), operation->fill.value,
               MIN(operation->fill.bytes - offset, MEMORY_BLOCK_BYTES));
}

void cpu_task_run(const struct cpu_task *task, struct block_range *range,
                  const struct block_context *context)
{
    if (task->operation.kind == OPERATION_LAUNCH) {
        run_kernel(&task->operation, range, context);
        return;
    }
    do
        run_memory_block(&task->operation, range->first++ * MEMORY_BLOCK_BYTES);
    while (range->first < range->end && !block_context_stale(context));
}
