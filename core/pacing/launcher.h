/*
 * The launcher takes jobs from their first grant to their end. It cuts each job's steps into
 * pieces, launches a piece when the grant and the pacer allow, meters the time that the pieces
 * take, and decides when a job has drained or ended.
 *
 * A step is one kernel launch, copy or fill of a job. A piece is what goes to a stream in one
 * submission: a step, a part of a step, or all of the job's steps as a graph.
 *
 * The launcher makes no system call and allocates nothing. It reaches the clock, the device and the
 * arbiter through struct launcher_ops, so the worker and the simulator both run this code.
 */
#pragma once

#include "base/list.h"
#include "core/gpu_clock.h"
#include "core/pacing/pacer.h"

enum stream_use {
    STREAM_COMPUTE,
    STREAM_UPLOAD,
    STREAM_DOWNLOAD,
    STREAM_USES,
};

enum step_division {
    DIVIDE_NEVER,
    DIVIDE_BY_SIZE, /* into pieces of a fixed multiple of the unit; see pacer_piece_bytes() */
    DIVIDE_BY_COST, /* into as many units as take about the allowance; see pacer_slice_waves() */
};

/* What the launcher needs to know of a step. */
struct step_traits {
    struct work_key key;
    enum stream_use use; /* STREAM_COMPUTE unless the step is a copy to or from host memory */
    enum step_division division;
    uint64_t size;    /* bytes of a copy or a fill, or blocks of a kernel */
    uint64_t unit;    /* the smallest piece that is worth launching, in the same measure */
    unsigned repeats; /* how many more times the step runs after the first */
};

struct piece {
    bool is_graph;         /* the piece is the whole job */
    bool ends_step;        /* the piece includes the last byte or block of its step */
    bool ends_repeats;     /* and the step does not run again */
    bool ends_job;         /* no piece of the job follows this piece */
    uint64_t offset, size; /* the part of the job's next step, unless the piece is a graph */
    struct work_key key;
    int64_t cost_ns; /* an estimate, or UNMEASURED */
};

/* A piece that has been submitted and has not been seen to finish. */
struct pending_piece {
    struct paced_job *job;
    struct work_key key;
    unsigned preemptions;        /* the job's count when the piece was submitted */
    bool times_start, times_end; /* the timestamps that the device is asked for */
    bool starts_step, ends_step; /* both are false unless the job has TIMING_STEPS */
};

/* The owner embeds this in its own stream. It starts zeroed, with in_launcher initialised. */
struct paced_stream {
    struct list in_launcher; /* in the busy list or the idle list */
    uint64_t pass;           /* the last pass in which a job had its turn on this stream */
    struct pacer pacer;
    struct pending_piece pending[PACER_DEPTH]; /* indexed like the pacer's ring of costs */
};

/* Jobs that must run in order: those of an in-order queue, or one job of an out-of-order queue. */
struct ordered_chain {
    struct list jobs;
    struct paced_stream *stream; /* holds all the pieces that the chain has in flight */
    unsigned in_flight;
};

/* The timestamps that a job needs, besides those that the cost estimates need. */
enum job_timing {
    TIMING_JOB,   /* its start and its end */
    TIMING_STEPS, /* also the start and the end of each step */
    TIMING_NONE,
};

/* The owner embeds this in its own job, sets the first group of members and zeroes the rest. */
struct paced_job {
    uint64_t id; /* among jobs of equal rank, the lowest id goes first */
    struct ordered_chain *chain;
    size_t step_count;
    size_t transfer_count; /* steps that copy to or from host memory */
    bool out_of_order;
    int64_t start_by_ns; /* the job is skipped if it has not started by then; or NEVER */
    enum job_timing timing;
    bool allows_graph;
    struct work_key graph_key;
    bool unmeasured; /* costs come from assumed_cost(), and none is learned */

    struct launcher *launcher;
    struct list in_chain, in_granted;
    struct grant grant;
    unsigned cu_count;    /* of the grant */
    bool awaits_grant;    /* the next piece would pass the grant's budget */
    bool owes_drain;      /* the job is held, and has yet to report that nothing is in flight */
    unsigned preemptions; /* holds that may have stopped a piece in mid-kernel */
    struct usage usage;   /* not yet reported */

    size_t next_step;
    unsigned next_repeat;
    uint64_t next_offset; /* bytes or blocks of the next step that have been launched */
    unsigned in_flight;   /* pieces */
    bool started;
    enum outcome stopped; /* why the remaining steps will not be launched; or OUTCOME_NONE */
    struct span span;
    int64_t step_start_ns;
};

struct launcher_ops {
    /* A callback, because real time passes while the other callbacks are in the driver. */
    int64_t (*now)(const struct launcher *launcher);

    struct step_traits (*describe_step)(const struct paced_job *job, size_t index);

    /* Only for unmeasured jobs. */
    int64_t (*assumed_cost)(const struct paced_job *job, const struct piece *piece);

    /* Chooses a stream for the next piece. -EAGAIN means "not yet"; other errors fail the job. */
    int (*find_stream)(struct paced_job *job, enum stream_use use, struct paced_stream **stream);

    /* Optional. The job has its turn on the stream; false makes it wait, and the turn is spent. */
    bool (*take_turn)(struct paced_job *job, struct paced_stream *stream);

    /* Optional. Makes the job's graph ready to submit; false makes the job go step by step. */
    bool (*prepare_graph)(struct paced_job *job, struct paced_stream *stream);

    /* Optional. Decides in place of pacer_admits() whether the stream has room for the piece. */
    bool (*admits)(struct paced_job *job, struct paced_stream *stream, const struct piece *piece);

    /* The job's position has not yet moved past the piece. An error fails the job. */
    int (*submit)(struct paced_job *job, struct paced_stream *stream, const struct piece *piece,
                  const struct pending_piece *pending);

    /* Returns true, with the timestamps in *span, if the stream's oldest piece has finished. */
    bool (*poll)(struct paced_stream *stream, struct span *span);

    /* Only for jobs with TIMING_STEPS. */
    void (*step_ended)(struct paced_job *job, struct span span);

    /* Both pass job->usage on to the arbiter. After ended(), the owner may free the job. */
    void (*report)(struct paced_job *job);
    void (*ended)(struct paced_job *job);
};

struct launcher {
    const struct launcher_ops *ops;
    bool ignores_rank;   /* a newly granted job goes to the end of the granted list */
    struct list granted; /* jobs that may launch and have more to launch, the best rank first */
    struct list busy;    /* streams with pieces in flight */
    struct list idle;    /* the other streams, the least recently used first */

    /* The owner increments this before each walk of the granted list. */
    uint64_t pass;
    struct costs costs;
};

/* The launcher must start zeroed. */
void launcher_init(struct launcher *launcher, const struct launcher_ops *ops);

/* Makes a job known to the launcher. The job joins its chain with its first grant. */
void launcher_add(struct launcher *launcher, struct paced_job *job);

/* Each of the next four functions may end jobs, by calling ended(). */

/* A grant without go is a hold: the job launches no more, and reports when it has drained. */
void launcher_set_grant(struct paced_job *job, const struct grant *grant);

/* Drops the steps that have not been launched. OUTCOME_SKIPPED spares a job that has started. */
void launcher_recall(struct paced_job *job, enum outcome outcome);

/*
 * Launches the next piece of a granted job, if it can go now. In each pass, a stream is offered
 * only to the first job that asks for it, so a lower job cannot take the room that a higher job is
 * waiting for. Returns true if the job launched, stopped, or ran out of budget.
 */
bool launcher_advance(struct paced_job *job);

/* Polls the busy streams, meters their jobs and retires pieces. Returns true if it retired any. */
bool launcher_collect(struct launcher *launcher);
bool launcher_collect_from(struct launcher *launcher, struct paced_stream *stream); /* only one */

static inline bool paced_job_has_more(const struct paced_job *job)
{
    return !job->stopped && job->next_step < job->step_count;
}

/* The job of a busy stream's oldest piece. */
static inline struct paced_job *paced_stream_job(const struct paced_stream *stream)
{
    return stream->pending[stream->pacer.first].job;
}
