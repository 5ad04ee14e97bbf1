/* What the files of the CUDA back end share. backend.h has the contracts of the entry points. */
#pragma once

#include "base/cuda_abi.h"
#include "daemon/backend/backend.h"

#define CUDA_VISIBILITY_VARIABLE "CUDA_VISIBLE_DEVICES"

enum {
    CUDA_STREAMS_MAX = 15, /* however many hardware queues a context has */
};

/* device.c: the open device, which does not change once it is open. */

struct cuda_device {
    CUdevice id;
    CUcontext context;
    CUstream own_stream; /* used by open, then by the service thread and for preloads */
    int lowest_priority; /* higher priorities are smaller numbers */
};

extern struct cuda_device cuda_device;

/* Returns 0 for an attribute that the driver does not know. */
unsigned cuda_attribute(CUdevice device, unsigned attribute);

unsigned cuda_hardware_queues(void);
int cuda_start_driver(struct reason *why);

/* Hides every other device from this process. The driver must not have started yet. */
int cuda_see_only(const char *uuid, struct reason *why);

/* Whether only one process at a time may have a context on the device. */
bool cuda_is_exclusive(CUdevice device);

/* probe.c */

int cuda_probe(const struct backend_options *options, struct device_info devices[DEVICES_MAX],
               struct reason *why);

/* Describes the device of that ordinal, or sets info->failure. */
void cuda_examine(int ordinal, struct device_info *info);

/* Fills in the UUID, the architecture and the name. */
int cuda_identify(CUdevice device, struct device_info *info, struct reason *why);

/* mig.c */

/* Like cuda_probe(), but returns 0 if there is no MIG instance. The driver must not have started.
 */
int cuda_probe_mig(struct device_info devices[DEVICES_MAX], struct reason *why);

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

/* helpers.c: the back end's own kernels. Each function after the first enqueues a kernel. */

int cuda_helpers_load(struct reason *why);

/* Each graph has one of these, in device memory. */
struct stamp_state {
    uint64_t start;
    uint64_t runs;
};

/*
 * The GPU's start and end times for one run of a graph. Each graph has a ring of STREAM_DEPTH
 * stamps in host memory. The GPU never writes 0, so 0 means that the run has not finished.
 */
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

/* Returns how many SMs are granted together, or 0 if the device cannot be partitioned. */
unsigned cuda_partition_granule(CUdevice device);
int cuda_partitions_open(struct reason *why);

/* Takes a reference to a partition. The first use of a CU set stalls the context. */
int cuda_partition_get(const struct cu_set *cus, struct partition **partition, struct reason *why);

/* Takes another reference, for a graph. Fails if the cache could then have no room for streams. */
int cuda_partition_share(struct partition *partition, struct reason *why);

/* Drops a reference. The partition may be NULL. */
void cuda_partition_put(struct partition *partition);
CUgreenCtx cuda_partition_context(const struct partition *partition);

/* events.c: the times of timing events. */

int cuda_events_open(struct reason *why);

/* Records *event, and first creates the event with these flags if *event is NULL. */
int cuda_event_record(CUevent *event, unsigned flags, CUstream stream, struct reason *why);

/*
 * Gives the host's times for two finished timing events, which may be the same event. The call may
 * replace either event with another timing event, or with NULL.
 */
int cuda_event_span(CUevent *start, CUevent *end, struct span bounds, struct span *span,
                    struct reason *why);

/* launch.c */

/* A launch in the driver's format. The struct points into itself, so it must not be copied. */
struct cuda_launch {
    struct cuda_kernel_node node;
    void *extra[5];
    size_t argument_bytes;
};

void cuda_launch_init(struct cuda_launch *launch, const struct operation *operation);

/* Enqueues any operation except a graph. */
int cuda_enqueue(CUstream stream, const struct operation *operation, struct reason *why);

/* stream.c */

int cuda_stream_create(const struct stream_spec *spec, struct stream **stream, struct reason *why);
void cuda_stream_destroy(struct stream *opaque);
int cuda_submit(struct stream *opaque, const struct operation *operation, unsigned timing,
                struct reason *why);
int cuda_poll(struct stream *opaque, struct span *span, struct reason *why);
CUstream cuda_stream_handle(const struct stream *stream);

/* Returns NULL for a stream that may use the whole device. */
struct partition *cuda_stream_partition(const struct stream *stream);

/* graph.c */

int cuda_graphs_open(struct reason *why);
int cuda_graph_create(struct stream *stream, const struct operation *operations, size_t count,
                      struct graph **graph, struct reason *why);
int cuda_graph_update(struct graph *graph, size_t index, const struct operation *operation,
                      struct reason *why);
void cuda_graph_destroy(struct graph *graph);

/* *stamp is where the GPU will write the times of this run. */
int cuda_graph_launch(struct graph *graph, CUstream stream, const struct stamp **stamp,
                      struct reason *why);

/* Whether the run has finished, and if so its times on the host's clock. */
bool cuda_stamp_read(const struct stamp *stamp, int64_t submitted_ns, struct span *span);
