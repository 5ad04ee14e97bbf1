/* What a simulated GPU and its driver cost. docs/reference/simulator.md has the sources. */
#pragma once

#include "client/lab/trace/trace.h"
#include "core/placement.h"

#define CACHES_COOL_NS MSEC

enum {
    BLOCKS_PER_CU = 8, /* blocks that a CU runs at once, sharing its arithmetic */
};

struct machine {
    const char *name;
    bool ideal; /* costs are known, and nothing is launched before it can start */
    struct cu_layout cus;
    unsigned priority_levels;
    int64_t bytes_per_us[TRACE_STEP_KINDS];
    int64_t copy_piece_bytes;

    int64_t wake_ns;        /* from a job's release until its runner hears of it */
    int64_t cold_wake_ns;   /* the same, when the daemon was asleep */
    int64_t cold_cache_ns;  /* more, when the queue has had no job for CACHES_COOL_NS */
    int64_t launch_cpu_ns;  /* the runner's CPU time for each launch */
    int64_t launch_ns;      /* from the runner to the device */
    int64_t gap_ns;         /* between plain launches, beyond that within a graph */
    int64_t timing_ns;      /* for each timed end of a plain launch */
    int64_t memory_step_ns; /* what a copy or a fill takes besides its bytes */
    int64_t notice_ns;      /* from a launch's end until its runner sees it */
    int64_t switch_ns;      /* between contexts */
    int64_t state_ns;       /* to save a preempted context, and again to restore it */
    int64_t time_slice_ns;  /* a context's default; 0: contexts run at once, and have no slices */
};

extern const struct machine hopper_machine, ideal_machine;

/* Returns the model with as many CUs as the trace's first device had, if the trace says. */
struct machine machine_for(const struct machine *model, const struct trace *trace);

/* False if the trace says that its device (which may be NULL) was not an NVIDIA GPU. */
bool may_have_time_slices(const struct trace_device *device);

/* The duration of the job's longest kernel. A sliceable kernel counts as one wave of its blocks. */
int64_t longest_launch(const struct trace_series *series);

/* How long one repeat of the step takes with no rival, on this fraction of the device's CUs. */
double usual_step_ns(const struct trace_step *step, double cu_share);

/* Part of a step, in its units: bytes or blocks. */
struct step_extent {
    int64_t first, count;
};

struct step_extent machine_extent(const struct machine *machine, const struct trace_step *step);
int64_t machine_block_ns(const struct trace_step *kernel);
int64_t machine_duration(const struct machine *machine, const struct trace_step *step,
                         struct step_extent extent, unsigned cu_count);

static inline bool is_transfer(const struct trace_step *step)
{
    return step->kind == TRACE_UPLOAD || step->kind == TRACE_DOWNLOAD;
}
