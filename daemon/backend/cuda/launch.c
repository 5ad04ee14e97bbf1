/* Turns operations into driver calls, for a stream that runs them or one that captures them. */
#include <string.h>

#include "daemon/backend/cuda/internal.h"

void cuda_launch_init(struct cuda_launch *launch, const struct operation *operation)
{
    const struct kernel *kernel = operation->launch.kernel;

    *launch = (struct cuda_launch){
        .node.function = kernel->function,
        .node.shared_bytes = operation->launch.shared_bytes,
        .node.extra = kernel->argument_bytes > 0 ? launch->extra : NULL,
        .extra = { (void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT,
                   (void *)operation->launch.arguments, (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT,
                   &launch->argument_bytes, NULL },
        .argument_bytes = kernel->argument_bytes,
    };
    memcpy(launch->node.grid, operation->launch.grid, sizeof(launch->node.grid));
    memcpy(launch->node.block, operation->launch.block, sizeof(launch->node.block));
}

static int enqueue_launch(CUstream stream, const struct operation *operation, struct reason *why)
{
    struct cuda_launch launch;
    const struct cuda_kernel_node *node = &launch.node;

    cuda_launch_init(&launch, operation);
    return cuda_call(why, cuLaunchKernel, node->function, node->grid[0], node->grid[1],
                     node->grid[2], node->block[0], node->block[1], node->block[2],
                     node->shared_bytes, stream, NULL, node->extra);
}

static int enqueue_copy(CUstream stream, struct location to, struct location from, uint64_t bytes,
                        struct reason *why)
{
    /*
     * For a copy within host memory, the driver would wait for the stream and then copy on the
     * calling thread.
     */
    if (to.host && from.host && bytes > 0)
        return cuda_copy_by_kernel(stream, to.address, from.address, bytes, why);
    return cuda_call(why, cuMemcpyAsync, to.address, from.address, bytes, stream);
}

int cuda_enqueue(CUstream stream, const struct operation *operation, struct reason *why)
{
    switch (operation->kind) {
    case OPERATION_LAUNCH:
        return enqueue_launch(stream, operation, why);
    case OPERATION_COPY:
        return enqueue_copy(stream, operation->copy.to, operation->copy.from, operation->copy.bytes,
                            why);
    case OPERATION_FILL:
        return cuda_call(why, cuMemsetD8Async, operation->fill.to.address, operation->fill.value,
                         operation->fill.bytes, stream);
    case OPERATION_GRAPH:
        break;
    }
    return fail(why, -EINVAL, "a graph cannot hold a graph");
}
