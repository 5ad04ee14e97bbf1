/*
 * What a worker needs from a device. Only worker processes call a back end, and each opens one
 * device for its whole life, so a back end keeps its device's state to itself.
 *
 * Two threads call in, at the same time: the service thread makes the slow calls (memory and
 * modules) and the runner makes the rest. gpuarbd has checked every size, range and argument list
 * against what the back end reported; only module images arrive unchecked.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/reason.h"
#include "core/gpu_clock.h"
#include "core/placement.h"

enum {
    DEVICES_MAX = 64,
    STREAM_DEPTH = 64, /* the most operations in flight on one stream, or of one graph */
};

/* These come from the configuration. A value of 0 leaves the choice to the back end. */
struct backend_options {
    uint32_t cpu_devices;
    uint32_t cpu_cus;
    uint64_t cpu_memory_bytes;
};

/* This struct holds no pointers, because it is copied between processes. */
struct device_info {
    char uuid[48];
    char alias[48];         /* another name that users may give; or empty */
    bool selected_by_alias; /* the driver shows it only to a process that names it, as with MIG */
    char runtime[32];       /* the vendor's library and its version */
    char name[96];
    char architecture[32];
    struct cu_layout cus;
    uint32_t priority_levels; /* 1 where streams have no priorities */
    bool masks_keep_priority;
    bool contexts_overlap;    /* two workers' kernels can run at once */
    bool has_time_slices;     /* the back end has set_time_slice and preload */
    bool runs_host_code;      /* a module runs with the worker's own rights */
    bool calls_stall;         /* module and pinning calls hold up the worker's other work */
    uint32_t max_streams;     /* the most in one worker that do not share hardware queues */
    uint32_t stream_budget;   /* in all of the device's workers together; 0: no such limit */
    uint32_t stream_overhead; /* what each worker takes of that budget besides its streams */
    uint32_t max_grid[3];
    uint32_t max_block[3];
    uint32_t max_shared_bytes; /* of one block, static and dynamic together */
    uint64_t memory_bytes;
    uint64_t context_bytes; /* about what a worker takes of that memory before it allocates any */
    uint64_t memory_granule;
    uint64_t copy_piece_bytes; /* about what the device copies within its memory in 20 us */
    struct reason cannot_host; /* if not empty, why the device serves only leases and the gate */
    struct reason no_builtin_kernels; /* if not empty, why the built-in module is empty */
    struct reason failure; /* if not empty, the device is unusable, and only uuid may be known */
};

/* The name that the vendor's own tools print. */
static inline const char *device_info_name(const struct device_info *info)
{
    return info->selected_by_alias ? info->alias : info->uuid;
}

enum parameter_kind {
    PARAMETER_UNKNOWN, /* CUDA gives sizes alone */
    PARAMETER_VALUE,
    PARAMETER_POINTER,
};

struct parameter {
    uint32_t offset; /* in the argument block */
    uint32_t size;
    uint32_t kind;
};

struct kernel {
    const char *name;
    const struct parameter *parameters;
    uint32_t parameter_count;
    uint32_t argument_bytes; /* to the end of the last parameter */
    uint32_t max_threads;    /* in one block */
    uint32_t static_shared_bytes;
    void *function; /* the back end's */
};

/* The back end embeds this in its own struct, and owns all that it points to. */
struct module {
    const struct kernel *kernels;
    size_t kernel_count;
};

/* Device memory, or pinned host memory. */
struct region {
    uint64_t bytes;
    uint64_t address; /* as kernels see it */
    void *host;       /* the worker's mapping; NULL for device memory */
    uint64_t handle;  /* the back end's */
};

/* An address in a region. */
struct location {
    uint64_t address;
    void *host; /* NULL in device memory */
};

enum operation_kind {
    OPERATION_LAUNCH,
    OPERATION_COPY,
    OPERATION_FILL,
    OPERATION_GRAPH,
};

/* Only an operation's kernel and graph must outlive the call that takes the operation. */
struct operation {
    enum operation_kind kind;
    union {
        struct {
            const struct kernel *kernel;
            uint32_t grid[3];
            uint32_t block[3];
            uint32_t shared_bytes;
            const void *arguments; /* kernel->argument_bytes of them */
        } launch;
        struct {
            struct location to, from; /* never overlapping */
            uint64_t bytes;
        } copy;
        struct {
            struct location to;
            uint64_t bytes;
            uint8_t value;
        } fill;
        struct graph *graph;
    };
};

/* Which of an operation's timestamps are wanted. Each can cost the device a few microseconds. */
enum timing {
    TIME_START = 1 << 0,
    TIME_END = 1 << 1,
};

struct stream_spec {
    bool transfer;  /* carries only copies with host memory at one end */
    bool masked;    /* confined to cus, which is then less than the whole device */
    unsigned level; /* below priority_levels; higher wins */
    struct cu_set cus;
};

struct stream;
struct graph;

struct backend {
    const char *name;

    /*
     * Returns how many devices were listed, at least 1, including those with a failure. Returns
     * -ENODEV if the machine has no such device, and another error if the driver does not work.
     */
    int (*probe)(const struct backend_options *options, struct device_info devices[DEVICES_MAX],
                 struct reason *why);

    /* Optional. Returns the index by which this process must open a device that probe found. */
    int (*find_again)(const struct device_info *info, struct reason *why);

    /*
     * Opens the device that probe gave this index, on the runner's thread. A back end that sets
     * notifies calls on_progress, from any thread, whenever an operation has finished.
     */
    int (*open)(const struct backend_options *options, unsigned index, void (*on_progress)(void),
                struct reason *why);
    bool notifies;

    /* Optional. The service thread calls this once, before its other calls. */
    int (*enter_thread)(struct reason *why);

    /*
     * Service thread. The caller sets region->bytes, a multiple of memory_granule, and puts its
     * preferred address in region->address. memory_create gives zeroed memory. It also gives in *fd
     * a descriptor that keeps the memory alive for a later worker's memory_import, or -1 if the
     * driver cannot export memory. The caller closes the descriptors of both calls.
     */
    int (*memory_create)(struct region *region, int *fd, struct reason *why);
    int (*memory_import)(struct region *region, int fd, struct reason *why);
    void (*memory_release)(struct region *region);

    /* Service thread. The caller sets region->host and region->bytes, whole pages. */
    int (*host_pin)(struct region *region, struct reason *why);
    void (*host_unpin)(struct region *region);

    /*
     * Service thread. The image is a private copy followed by a NUL, and is freed after the call. A
     * NULL image asks for the built-in kernels. Returns -ENOEXEC for an image that is damaged or is
     * for another device. Every kernel is fully loaded, so its first launch stalls nothing.
     */
    int (*module_load)(const void *image, size_t bytes, struct module **module, struct reason *why);
    void (*module_unload)(struct module *module);

    /*
     * Both are optional. The service thread calls set_time_slice, which sets the context's hardware
     * time slice as timeslice_set() does. The runner calls preload, which makes the device switch
     * to this context ahead of a job.
     */
    int (*set_time_slice)(int64_t slice_ns, struct reason *why);
    void (*preload)(void);

    /* Runner. A stream runs its operations in order. Only an idle stream is destroyed. */
    int (*stream_create)(const struct stream_spec *spec, struct stream **stream,
                         struct reason *why);
    void (*stream_destroy)(struct stream *stream);

    /* Runner. Never waits for the device. After an error the operation is not in flight. */
    int (*submit)(struct stream *stream, const struct operation *operation, unsigned timing,
                  struct reason *why);

    /*
     * Runner. Returns 1 if the oldest operation in flight has finished, with its effects visible to
     * the host and the times asked for in *span, on CLOCK_MONOTONIC; 0 if it has not. An error
     * means that the context is lost: the worker reports it and exits.
     */
    int (*poll)(struct stream *stream, struct span *span, struct reason *why);

    /*
     * Runner; all three are optional. A graph is a list of operations that is submitted as one
     * operation. It may run on any stream that has the same CUs as the stream given to
     * graph_create, and that stream may be destroyed first. graph_update replaces the arguments of
     * one launch, for later submissions only. A graph has no submission in flight when it is
     * destroyed.
     */
    int (*graph_create)(struct stream *stream, const struct operation *operations, size_t count,
                        struct graph **graph, struct reason *why);
    int (*graph_update)(struct graph *graph, size_t index, const struct operation *launch,
                        struct reason *why);
    void (*graph_destroy)(struct graph *graph);
};

extern const struct backend cpu_backend;
extern const struct backend cuda_backend;
extern const struct backend hip_backend;

/* Returns NULL if no back end has that name. */
const struct backend *backend_named(const char *name);
