/*
 * A GPU as its driver shows it: streams that run launches in order. A kernel has its CUs to itself,
 * and gives way to a higher stream only where a wave of its blocks ends. Uploads and downloads each
 * have a bus, which ignores priority. Contexts take turns, each as long as its time slice.
 */
#pragma once

#include "base/list.h"
#include "client/lab/simulator/machine.h"
#include "core/pacing/pacer.h"

struct sim_launch {
    const struct trace_step *step;
    size_t graph_steps;        /* how many steps follow on from there, if it is a graph */
    struct step_extent extent; /* if it is not */
    unsigned timed_ends;

    int64_t arrives_ns, start_ns, end_ns;
};

/* Set the first six members while it is empty, and leave the rest zero. */
struct sim_stream {
    struct gpu_context *context;
    int64_t gap_ns; /* between its launches */
    bool transfer;  /* it needs no turn of its context */
    unsigned level;
    struct cu_set cus;
    unsigned cu_count;

    struct sim_launch launches[PACER_DEPTH];
    uint64_t submitted, finished; /* the counts, which index the ring */
    struct list in_gpu;

    /* The step at its head. */
    const struct trace_step *step;
    int64_t ready_ns;
    int64_t left_ns; /* after stops_ns, if it is running */
    bool running;
    int64_t stops_ns;
};

/* Starts zeroed. The slice may be changed at any time. */
struct gpu_context {
    int64_t slice_ns; /* 0 for the machine's default */

    bool preempted;            /* its next turn begins with restoring its state */
    struct sim_stream markers; /* for gpu_preload() */
};

struct sim_gpu {
    const struct machine *machine;
    struct list streams; /* that have launches */
    struct gpu_context *resident;
    int64_t resident_ns; /* when its first time slice began */
    int64_t restored_ns; /* when its kernels could start */
};

void gpu_init(struct sim_gpu *gpu, const struct machine *machine);
void gpu_submit(struct sim_gpu *gpu, struct sim_stream *stream, const struct sim_launch *launch,
                int64_t now);

/* Sends an empty launch, which makes the GPU switch to the context. */
void gpu_preload(struct sim_gpu *gpu, struct gpu_context *context, int64_t now);

/* Ends all of a stream's launches at once. */
void gpu_abort(struct sim_stream *stream, int64_t now);

/* Whether anything submitted would stand in this step's way. */
bool gpu_is_taken(const struct sim_gpu *gpu, const struct trace_step *step,
                  const struct cu_set *cus);

/* At each instant, first one and then the other. gpu_dispatch() returns the next such instant. */
void gpu_retire(struct sim_gpu *gpu, int64_t now);
int64_t gpu_dispatch(struct sim_gpu *gpu, int64_t now);

static inline struct sim_launch *sim_stream_launch(struct sim_stream *stream, uint64_t number)
{
    return &stream->launches[number % PACER_DEPTH];
}
