/*
 * Each graph begins and ends with a small kernel that reads the GPU's clock, and the last kernel
 * writes both times to host memory. The runner sees those times sooner than it would see events
 * around the graph, and needs no driver call. Allocating memory could stall the context, so the
 * memory for all graphs is allocated when the device is opened.
 */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "daemon/backend/cuda/internal.h"

enum {
    GRAPHS_MAX = 2048,
    CALIBRATION_ROUNDS = 16,
};

/*
 * Where a graph's runs write their times. The counts carry on when another graph reuses the ring.
 */
struct stamp_ring {
    struct stamp_ring *next_free;
    struct stamp *stamps;
    CUdeviceptr address; /* of stamps */
    CUdeviceptr state;
    uint64_t runs; /* runs launched; the GPU counts the finished runs in state */
};

struct graph {
    CUgraphExec executable;
    CUgraph definition; /* kept because an update names its nodes */
    struct stamp_ring *ring;
    struct partition *partition;
    CUgraphNode nodes[]; /* by operation; set only for kernel launches */
};

static struct stamp_ring rings[GRAPHS_MAX], *free_rings;
static struct gpu_clock stamp_clock;

static const struct stamp *clear_next_stamp(const struct stamp_ring *ring)
{
    struct stamp *stamp = &ring->stamps[ring->runs % STREAM_DEPTH];

    atomic_store_explicit(&stamp->start, 0, memory_order_relaxed);
    atomic_store_explicit(&stamp->end, 0, memory_order_relaxed);
    return stamp;
}

bool cuda_stamp_read(const struct stamp *stamp, int64_t submitted_ns, struct span *span)
{
    /* Acquire pairs with the fence in stamp_end: the job's results are read after this. */
    struct span device = {
        .start_ns = atomic_load_explicit(&stamp->start, memory_order_acquire),
        .end_ns = atomic_load_explicit(&stamp->end, memory_order_acquire),
    };

    if (!device.start_ns || !device.end_ns)
        return false;
    *span = gpu_clock_convert(&stamp_clock, device, (struct span){ submitted_ns, clock_now() });
    return true;
}

static int sample_clock(struct stamp_ring *ring, struct reason *why)
{
    const struct stamp *stamp = clear_next_stamp(ring);
    int64_t submitted_ns = clock_now();
    struct span span;
    int r = cuda_stamp_start(cuda_device.own_stream, ring->state, why);

    if (r == 0)
        r = cuda_stamp_end(cuda_device.own_stream, ring->state, ring->address, why);
    if (r < 0)
        return r;
    ring->runs++;
    while (!cuda_stamp_read(stamp, submitted_ns, &span) && clock_now() - submitted_ns < MSEC)
        continue;
    return cuda_call(why, cuStreamSynchronize, cuda_device.own_stream);
}

static void free_ring(struct stamp_ring *ring)
{
    ring->next_free = free_rings;
    free_rings = ring;
}

int cuda_graphs_open(struct reason *why)
{
    const size_t state_bytes = GRAPHS_MAX * sizeof(struct stamp_state);
    struct region stamps = { .bytes = sizeof(struct stamp) * STREAM_DEPTH * GRAPHS_MAX };
    CUdeviceptr states = 0;
    int r = cuda_host_allocate(&stamps, why);

    if (r == 0)
        r = cuda_call(why, cuMemAlloc, &states, state_bytes);
    if (r == 0)
        r = cuda_call(why, cuMemsetD8Async, states, 0, state_bytes, cuda_device.own_stream);
    if (r < 0)
        return r;

    for (size_t i = 0; i < GRAPHS_MAX; i++) {
        rings[i] = (struct stamp_ring){
            .stamps = (struct stamp *)stamps.host + i * STREAM_DEPTH,
            .address = stamps.address + i * STREAM_DEPTH * sizeof(struct stamp),
            .state = states + i * sizeof(struct stamp_state),
        };
        free_ring(&rings[i]);
    }
    for (unsigned i = 0; r == 0 && i < CALIBRATION_ROUNDS; i++)
        r = sample_clock(free_rings, why);
    return r;
}

/* The node that the next captured operation would follow is the last one captured. */
static int last_captured(CUstream stream, CUgraphNode *node, struct reason *why)
{
    const CUgraphNode *last;
    unsigned status;
    size_t count;
    int r =
        cuda_call(why, cuStreamGetCaptureInfo, stream, &status, NULL, NULL, &last, NULL, &count);

    if (r < 0)
        return r;
    if (count != 1)
        return fail(why, -EIO, "the driver captured a launch as %zu nodes", count);
    *node = last[0];
    return 0;
}

static int enqueue_all(struct graph *graph, CUstream stream, const struct operation *operations,
                       size_t count, struct reason *why)
{
    int r = cuda_stamp_start(stream, graph->ring->state, why);

    for (size_t i = 0; r == 0 && i < count; i++) {
        r = cuda_enqueue(stream, &operations[i], why);
        if (r == 0 && operations[i].kind == OPERATION_LAUNCH)
            r = last_captured(stream, &graph->nodes[i], why);
    }
    return r < 0 ? r : cuda_stamp_end(stream, graph->ring->state, graph->ring->address, why);
}

/* Stream capture ties the nodes to the stream's green context. Adding nodes directly would not. */
static int capture(struct graph *graph, CUstream stream, const struct operation *operations,
                   size_t count, struct reason *why)
{
    CUresult ended;
    int r = cuda_call(why, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);

    if (r < 0)
        return r;
    r = enqueue_all(graph, stream, operations, count, why);
    ended = cuda.cuStreamEndCapture(stream, &graph->definition);
    return r < 0 ? r : cuda_result(ended, "cuStreamEndCapture", why);
}

int cuda_graph_create(struct stream *stream, const struct operation *operations, size_t count,
                      struct graph **graph, struct reason *why)
{
    struct partition *partition = cuda_stream_partition(stream);
    struct graph *made;
    int r;

    if (!free_rings)
        return fail(why, -ENOSPC, "the worker already has %d graphs", GRAPHS_MAX);
    made = calloc(1, sizeof(*made) + count * sizeof(CUgraphNode));
    if (!made)
        return fail_no_memory(why);
    made->ring = free_rings;
    free_rings = free_rings->next_free;

    r = partition ? cuda_partition_share(partition, why) : 0;
    if (r == 0) {
        made->partition = partition;
        r = capture(made, cuda_stream_handle(stream), operations, count, why);
    }
    if (r == 0)
        r = cuda_call(why, cuGraphInstantiateWithFlags, &made->executable, made->definition, 0);
    if (r < 0) {
        cuda_graph_destroy(made);
        return r;
    }
    *graph = made;
    return 0;
}

static int enter_partition(const struct partition *partition, struct reason *why)
{
    CUcontext context;
    int r = cuda_call(why, cuCtxFromGreenCtx, &context, cuda_partition_context(partition));

    return r < 0 ? r : cuda_call(why, cuCtxSetCurrent, context);
}

int cuda_graph_update(struct graph *graph, size_t index, const struct operation *operation,
                      struct reason *why)
{
    struct cuda_launch launch;
    /* The driver refuses to update a node unless its green context is the current one. */
    int r = graph->partition ? enter_partition(graph->partition, why) : 0;

    if (r < 0)
        return r;
    cuda_launch_init(&launch, operation);
    r = cuda_call(why, cuGraphExecKernelNodeSetParams, graph->executable, graph->nodes[index],
                  &launch.node);
    if (graph->partition)
        cuda.cuCtxSetCurrent(cuda_device.context);
    return r;
}

void cuda_graph_destroy(struct graph *graph)
{
    if (graph->executable)
        cuda.cuGraphExecDestroy(graph->executable);
    if (graph->definition)
        cuda.cuGraphDestroy(graph->definition);
    cuda_partition_put(graph->partition);
    free_ring(graph->ring);
    free(graph);
}

/*
 * The driver runs the launches of a graph in order, even on different streams, so the host's count
 * of runs and the GPU's count pick the same stamp.
 */
int cuda_graph_launch(struct graph *graph, CUstream stream, const struct stamp **stamp,
                      struct reason *why)
{
    int r;

    *stamp = clear_next_stamp(graph->ring);
    r = cuda_call(why, cuGraphLaunch, graph->executable, stream);
    if (r == 0)
        graph->ring->runs++;
    return r;
}
