/* What the files of the CUDA back end share. backend.h has the contracts of the entry points. */
#pragma once

#include "base/cuda_abi.h"
#include "daemon/backend/backend.h"

enum {
    CUDA_STREAMS_MAX = 15, /* however many hardware queues a context has */
};

/* device.c: the open device. It does not change after open. */

struct cuda_device {
    CUdevice id;
    CUcontext context;
    CUstream own_stream; /* open's, then the service thread's; the runner preloads on it */
    int lowest_priority; /* higher priorities are smaller numbers */
};

extern struct cuda_device cuda_device;

/* 0 for one that the driver does not know. */
unsigned cuda_attribute(CUdevice device, unsigned attribute);

/* memory.c */

uint64_t cuda_memory_granule(CUdevice device);
int cuda_memory_create(struct region *region, int *fd, struct reason *why);
int cuda_memory_import(struct region *region, int fd, struct reason *why);
void cuda_memory_release(struct region *region);
int cuda_host_pin(struct region *region, struct reason *why);
void cuda_host_unpin(struct region *region);

/* Zeroed host memory that kernels can reach, kept for the life of the process. */
int cuda_host_allocate(struct region *region, struct reason *why);

/* module.c */

int cuda_module_load(const void *image, size_t bytes, struct module **module, struct reason *why);
void cuda_module_unload(struct module *module);

/* Loads a trusted image, without describing its kernels. */
int cuda_compile(const void *image, CUmodule *module, struct reason *why);

/* helpers.c: the back end's own kernels. Each call enqueues one. */

int cuda_helpers_load(struct reason *why);

/* In device memory, one for each graph. */
struct stamp_state {
    uint64_t start;
    uint64_t runs;
};

/* In host memory, STREAM_DEPTH for each graph. Neither time is ever written as 0. */
struct stamp {
    _Atomic int64_t start, end;
};

int cuda_stamp_start(CUstream stream, CUdeviceptr state, struct reason *why);

/* Once earlier work is visible to the host, fills in ring[state->runs++ % STREAM_DEPTH]. */
int cuda_stamp_end(CUstream stream, CUdeviceptr state, CUdeviceptr ring, struct reason *why);

/* Sets the byte marks[n] for each SM n, below CU_MAX, that the stream can use. */
int cuda_mark_sms(CUstream stream, CUdeviceptr marks, unsigned sm_count, struct reason *why);
int cuda_copy_by_kernel(CUstream stream, CUdeviceptr to, CUdeviceptr from, uint64_t bytes,
                        struct reason *why);

/* partition.c: a green context for each CU set in use. */

struct partition;

/* 0 where the driver or the chip cannot be partitioned. */
unsigned cuda_partition_granule(CUdevice device);
int cuda_partitions_open(struct reason *why);

/* A set's first use stalls the context. */
int cuda_partition_get(const struct cu_set *cus, struct partition **partition, struct reason *why);

/* Another reference, for a graph. Refused where that could leave none for a stream. */
int cuda_partition_share(struct partition *partition, struct reason *why);

/* NULL is allowed. */
void cuda_partition_put(struct partition *partition);
CUgreenCtx cuda_partition_context(const struct partition *partition);

/* events.c: the times of timing events. */

int cuda_events_open(struct reason *why);

/* Makes *event, with these flags, if it is NULL. */
int cuda_event_record(CUevent *event, unsigned flags, CUstream stream, struct reason *why);

/*
 * The host's times for two finished timing events, which may be the same one. It may exchange
 * either for another timing event, or for NULL.
 */
int cuda_event_span(CUevent *start, CUevent *end, struct span bounds, struct span *span,
                    struct reason *why);

/* launch.c */

/* A launch in the driver's words. It points into itself and at the operation's arguments. */
struct cuda_launch {
    struct cuda_kernel_node node;
    void *extra[5];
    size_t argument_bytes;
};

void cuda_launch_init(struct cuda_launch *launch, const struct operation *operation);

/* Any operation but a graph. */
int cuda_enqueue(CUstream stream, const struct operation *operation, struct reason *why);

/* stream.c */

int cuda_stream_create(const struct stream_spec *spec, struct stream **stream, struct reason *why);
void cuda_stream_destroy(struct stream *stream);
int cuda_submit(struct stream *stream, const struct operation *operation, unsigned timing,
                struct reason *why);
int cuda_poll(struct stream *stream, struct span *span, struct reason *why);
CUstream cuda_stream_handle(const struct stream *stream);

/* NULL for the whole device. */
struct partition *cuda_stream_partition(const struct stream *stream);

/* graph.c */

int cuda_graphs_open(struct reason *why);
int cuda_graph_create(struct stream *stream, const struct operation *operations, size_t count,
                      struct graph **graph, struct reason *why);
int cuda_graph_update(struct graph *graph, size_t index, const struct operation *operation,
                      struct reason *why);
void cuda_graph_destroy(struct graph *graph);

/* *stamp is where this run will report. */
int cuda_graph_launch(struct graph *graph, CUstream stream, const struct stamp **stamp,
                      struct reason *why);

/* Whether the run has finished, and if so its times on the host's clock. */
bool cuda_stamp_read(const struct stamp *stamp, int64_t submitted_ns, struct span *span);
