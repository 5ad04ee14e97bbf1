/*
 * What gpuarbd and a worker say to each other. Both are the same executable, so messages are plain
 * structs. Slow business goes over a socket, to and from the worker's service thread; jobs go
 * through a pair of rings, to and from its runner.
 */
#pragma once

#include "base/log.h"
#include "core/grant.h"
#include "daemon/backend/backend.h"

#define WORKER_FLAG "--worker"
#define SURVEY_EVERY_NS SEC

enum {
    WORKER_SOCKET = 3,
    BUILTIN_MODULE = 0, /* a resource id */
    KERNEL_NAME_MAX = 4096,
    KERNEL_PARAMETERS_MAX = 4096,
    PLAN_PIECE_BYTES = 32 << 10,
    SURVEYED_PROCESSES_MAX = 512,
};

enum resource_kind {
    RESOURCE_SLAB,
    RESOURCE_HOST,
    RESOURCE_MODULE,
};

/*
 * Over the socket, to the worker. The first four go one at a time, and each is answered by a
 * REPORT_DONE.
 */

enum order_kind {
    ORDER_PROBE,  /* describe the devices, and exit */
    ORDER_OPEN,   /* with the rings */
    ORDER_ATTACH, /* with the resource's descriptor, unless it is a new slab or built in */
    ORDER_DETACH,
    ORDER_SLICE,  /* set the context's time slice; answered by a REPORT_SLICE */
    ORDER_SURVEY, /* for a process that has opened no device; answered by a struct survey */
};

struct order {
    enum order_kind kind;
    union {
        struct {
            char backend[16];
            struct backend_options options;
            uint32_t index;
            struct device_info info;
        } device;
        struct {
            uint64_t id;
            enum resource_kind kind;
            uint64_t bytes;
            uint64_t address;
            int32_t priority; /* of the queue that asked for it */
        } resource;
        int64_t slice_ns; /* 0 for the default */
    };
};

/* Over the socket, from the worker. */

enum report_kind {
    REPORT_DEVICE,
    REPORT_KERNEL, /* followed by its parameters, then its name */
    REPORT_DONE,   /* with a new slab's descriptor */
    REPORT_FAULT,  /* its last words */
    REPORT_KICK,   /* "look at the rings" */
    REPORT_SLICE,  /* with the members of a REPORT_DONE */
};

struct report {
    enum report_kind kind;
    union {
        struct device_info device;
        struct kernel kernel; /* its pointers are the worker's, and mean nothing to the daemon */
        struct {
            int result;
            uint64_t address;
            struct reason why;
        } done;
    };
};

/* The processes that have a GPU open, by the driver's account. */
struct survey {
    uint32_t device; /* the order's index */
    int result;
    struct reason why;
    bool knows_use;
    unsigned count;
    struct surveyed_process {
        uint32_t pid;
        unsigned percent; /* of the GPU's time, over the last SURVEY_EVERY_NS */
    } processes[SURVEYED_PROCESSES_MAX];
};

/* Through the ring, to the runner. */

enum command_kind {
    COMMAND_PLAN,   /* followed by a chunk of the packed plan */
    COMMAND_FORGET, /* a plan that no job uses */
    COMMAND_RUN,    /* followed by the job's patches */
    COMMAND_GRANT,
    COMMAND_RECALL,
    COMMAND_SETTINGS,
    COMMAND_PING, /* answered by EVENT_COUNTERS */
};

struct run_command {
    uint64_t queue;
    uint64_t plan;
    bool out_of_order;
    bool prepared; /* otherwise the plan ends with the job */
    bool step_times;
    int64_t start_by_ns; /* or be skipped */
    struct grant grant;
};

struct runner_settings {
    uint32_t max_streams;
    bool busy_poll;
    int shared_cpu;     /* where the daemon is pinned, or NO_CPU */
    int64_t preload_ns; /* as in struct context_settings */
};

struct worker_command {
    enum command_kind kind;
    uint64_t id; /* the job's or the plan's */
    union {
        struct {
            uint64_t offset, total;
        } chunk;
        struct run_command run;
        struct grant grant;
        enum outcome recall; /* OUTCOME_SKIPPED spares a job that has started */
        struct runner_settings settings;
    };
};

/* Through the ring, from the runner. */

enum event_kind {
    EVENT_STARTED, /* written before the first launch, so that no job can run twice */
    EVENT_STEP,
    EVENT_USAGE,
    EVENT_ENDED, /* followed by the reason, if it failed */
    EVENT_COUNTERS,
};

struct runner_counters {
    uint32_t compute_streams;
    uint32_t transfer_streams;
    uint64_t launches;
    uint64_t graph_launches;
};

struct event {
    enum event_kind kind;
    enum outcome outcome;
    int error;
    uint64_t job;
    struct span span;
    struct usage usage; /* also when it has ended */
    struct runner_counters counters;
};
