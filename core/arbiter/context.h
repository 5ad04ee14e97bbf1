/*
 * A GPU context, as the arbiter sees it: a worker, or one process on one GPU.
 *
 * Without MPS an NVIDIA GPU runs one context at a time. When that context's time slice ends and
 * another has work, the hardware preempts it, even in mid-kernel. Each process may set its own
 * slice, so the arbiter can bound what urgent work waits for by choosing the slices: short for a
 * context below a higher one, and long for the context at the top.
 *
 * Much of a short slice is spent on restoring the context. Two short-slice contexts that both have
 * work, or one beside a busy context with a longer slice, make almost no progress. Most of the
 * rules in timeslices.c exist to prevent that.
 */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "base/timeslice.h"
#include "base/tree.h"

#define LONG_SLICE_NS (20 * MSEC)

/* The top context's slice while an unmanaged process, which must wait it out, is on the GPU. */
#define SHARED_LONG_SLICE_NS (4 * MSEC)

/* How long a context waits for a preemptible context: the shortest slice, and two switches. */
#define PREEMPTION_NS (400 * USEC)

/* Why a context has the time slice that it has. All causes but the first two mean the default. */
enum slice_cause {
    SLICE_BELOW,    /* short, because another context outranks it */
    SLICE_TOP,      /* long, because it outranks all others */
    SLICE_UNRANKED, /* it is alone, or ties with another context at the top */
    SLICE_NO_GAIN,  /* higher work waits less for its launches to end than to preempt them */
    SLICE_MIDDLE,   /* it must be able to preempt a lower context itself */
    SLICE_BESIDE_UNSETTABLE, /* a busy equal or lower context has a slice that cannot be set */
    SLICE_BESIDE_UNMANAGED,  /* a busy process that gpuarb does not manage would starve it */
    SLICE_BESIDE_UNDRAINED,  /* work below the top did not end after it was held */
};

/* What the arbiter wants a context's runner to do. */
struct context_settings {
    int64_t slice_ns; /* 0 for the driver's default */

    /*
     * When to send the GPU a marker, so that it has switched to this context by the time that a
     * periodic job arrives. It is 0 while no such job is expected.
     */
    int64_t preload_ns;

    /*
     * The context is at the top, and the arbiter controls the slices of all lower contexts.
     * Allowing overlap then costs it little.
     */
    bool preempts;
};

/* Whether a context's recent launches are so short that preempting them would gain nothing. */
struct launch_history {
    bool are_short;
    int64_t short_streak_ns; /* the context's use since its last long launch */
    int64_t unended_ns;      /* its use since a launch of known length last ended */
    unsigned surprises;      /* long launches that came while are_short was set */
};

struct arbiter_context {
    /* The caller may read these. */
    struct context_settings wanted;
    bool settable;
    int64_t applied_slice_ns;
    enum slice_cause cause; /* valid while the context is settable and preemption is on */

    struct arbiter *arbiter;
    struct list in_arbiter, in_reconfigured;
    struct list queues;    /* its open queues */
    struct tree preloaded; /* see periodic.c */

    /* A summary of those queues. A reservation counts as a priority above all others. */
    bool is_summarised; /* cleared by whatever changes the summary */
    int32_t highest, lowest;
    unsigned queues_at_highest;
    bool overlaps;
    unsigned waits;

    int64_t mean_job_ns;    /* a moving average */
    int64_t typical_job_ns; /* that average, as of its last large change */
    int64_t busy_until_ns;  /* it counts as busy for a while after it has had work */

    /* How long its work may run on after a hold: the longest recent launch or drain. */
    int64_t drain_ns;

    /* The longest drain since drain_ns was set, and the instant when it replaces drain_ns. */
    int64_t next_drain_ns, drain_expiry_ns;

    struct launch_history launches;

    /* The job whose launch is likeliest to be hung. It is valid only in decision surveyed_in. */
    const struct arbiter_job *suspect;
    uint64_t surveyed_in;

    /* What timeslices.c has chosen. The runner is told a short slice only once that is safe. */
    int64_t chosen_slice_ns;
    bool at_top;        /* no context outranks it, and it outranks some */
    bool hands_over;    /* another context may have to wait for its work to drain */
    bool delays_waits;  /* a higher context waits for the GPU many times in each job */
    uint64_t worked_in; /* the last decision before which it had work in flight */
};

static inline bool slice_is_short(int64_t slice_ns)
{
    return slice_ns && slice_ns < DEFAULT_SLICE_NS;
}

static inline int64_t context_running_slice(const struct arbiter_context *context)
{
    return context->applied_slice_ns ? context->applied_slice_ns : DEFAULT_SLICE_NS;
}

/* Whether the hardware is sure to take the GPU from this context soon after another wants it. */
static inline bool context_is_preemptible(const struct arbiter_context *context)
{
    return slice_is_short(context->wanted.slice_ns) && slice_is_short(context->applied_slice_ns);
}

/* A context's queues must all have been removed before it is. */
void arbiter_add_context(struct arbiter *arbiter, struct arbiter_context *context);
void arbiter_remove_context(struct arbiter_context *context);

/*
 * Records the slice that the runner has read back from the driver. A context is settable if its
 * runner can set its slice. A new context counts as not settable.
 */
void arbiter_slice_applied(struct arbiter_context *context, bool settable, int64_t slice_ns);

/* The next context whose wanted settings have changed, or NULL. Ask after arbiter_next(). */
struct arbiter_context *arbiter_next_reconfigured(struct arbiter *arbiter);

/* Preemption is off until this turns it on. */
void arbiter_allow_preemption(struct arbiter *arbiter, bool allowed);

/* Whether the choice of slices now depends on what unmanaged processes do. */
bool arbiter_wants_survey(const struct arbiter *arbiter);

/*
 * Records a survey of unmanaged processes, which is due about once a second: whether any has the
 * GPU open, and the percentage of the GPU's time that they used. Until the first survey, the
 * arbiter assumes that such a process is present.
 */
void arbiter_note_unmanaged(struct arbiter *arbiter, bool present, unsigned percent);
