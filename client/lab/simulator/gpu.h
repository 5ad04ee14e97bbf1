/*
 * Models a GPU as its driver shows it: streams that run launches in order. A kernel has its CUs to
 * itself, and gives way to a higher stream only when a wave of its blocks ends. Uploads and
 * downloads each have a bus, which ignores priority. Contexts take turns, and each turn lasts for
 * the context's time slice.
 */
#pragma once

#include "base/list.h"
#include "base/tree.h"
#include "client/lab/simulator/machine.h"
#include "core/pacing/pacer.h"

struct sim_launch {
    const struct trace_step *step;
    size_t graph_steps;        /* for a graph, how many steps it runs from that step on */
    struct step_extent extent; /* for a plain launch, the part of the step that it runs */
    unsigned timed_ends;

    int64_t arrives_ns, start_ns, end_ns;
};

/* The owner sets the first group of members while the stream is empty, and leaves the rest zero. */
struct sim_stream {
    struct gpu_context *context;
    int64_t gap_ns; /* between its launches */
    bool transfer;  /* the stream runs even while its context is not resident */
    unsigned level;
    struct cu_set cus;
    unsigned cu_count;
    struct sim_launch *launches; /* a ring */
    unsigned depth;              /* of that ring; a power of two */

    uint64_t submitted, finished; /* counts of launches, which index the ring */
    struct list in_gpu, in_active, in_finished;
    struct tree_node in_parked, in_context;
    int64_t place;     /* its position in the GPU's list of streams */
    bool has_finished; /* it is in the GPU's list of that name */

    /* The state of the step at the head of the stream. */
    const struct trace_step *step;
    int64_t ready_ns;
    int64_t left_ns; /* the work that will remain at stops_ns, if the step is running */
    bool running;
    int64_t stops_ns;
};

/* A context starts zeroed. Its slice may be changed at any time. */
struct gpu_context {
    int64_t slice_ns; /* 0 for the machine's default */

    bool preempted;            /* the context's next turn begins with restoring its state */
    struct sim_stream markers; /* for gpu_preload() */
    struct sim_launch marker;  /* that stream's ring */
    struct tree parked;        /* its parked streams, by place */
};

struct sim_gpu {
    const struct machine *machine;
    struct list streams; /* the streams that have launches */
    size_t stream_count;
    int64_t last_place;

    /*
     * Where there are many streams, those that only wait for their context's turn are parked, by
     * ready_ns and place. The others are active, in the order of their places.
     */
    struct list active;
    struct tree parked;

    struct list finished; /* streams on which a launch has ended; see gpu_forget_finished() */
    int64_t
        steady_until_ns; /* nothing can change before then, unless a stream is added or aborted */
    struct gpu_context *resident;
    int64_t resident_ns; /* when the resident context's first time slice began */
    int64_t restored_ns; /* when that context's kernels could start */
};

void gpu_init(struct sim_gpu *gpu, const struct machine *machine);
void gpu_submit(struct sim_gpu *gpu, struct sim_stream *stream, const struct sim_launch *launch,
                int64_t now);

/* Sends an empty launch, which makes the GPU switch to the context. */
void gpu_preload(struct sim_gpu *gpu, struct gpu_context *context, int64_t now);

/* Ends all of a stream's launches at once. */
void gpu_abort(struct sim_gpu *gpu, struct sim_stream *stream, int64_t now);

/* Takes the stream off gpu->finished, until another of its launches ends. */
void gpu_forget_finished(struct sim_stream *stream);

/* Whether any submitted work needs the CUs or the bus that this step needs. */
bool gpu_is_taken(const struct sim_gpu *gpu, const struct trace_step *step,
                  const struct cu_set *cus);

/*
 * At each instant, call gpu_retire() and later gpu_dispatch(), which returns the next instant at
 * which the GPU's state changes.
 */
void gpu_retire(struct sim_gpu *gpu, int64_t now);
int64_t gpu_dispatch(struct sim_gpu *gpu, int64_t now);

static inline struct sim_launch *sim_stream_launch(struct sim_stream *stream, uint64_t number)
{
    return &stream->launches[number & (stream->depth - 1)];
}
