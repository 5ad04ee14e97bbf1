/*
 * Plays the part of every worker and every gate on one simulated device. It runs the worker's own
 * launcher (core/pacing/launcher.h), whose callbacks here drive the modelled GPU and report to the
 * arbiter with no delay. For a gated program, the callbacks apply the gate's rules instead.
 */
#pragma once

#include "client/lab/playback/run.h"
#include "client/lab/simulator/gpu.h"
#include "core/arbiter/arbiter.h"
#include "core/pacing/launcher.h"

/* A worker, or a program under the gate. */
struct sim_context {
    uint64_t id;
    struct arbiter_context scheduled;
    int64_t busy_until_ns; /* until when its CPU thread is busy with the latest launch */
    struct list in_preloading;
    struct gpu_context on_gpu;
};

struct sim_paced_stream {
    struct paced_stream paced;
    struct sim_stream on_gpu;
    struct sim_launch launches[PACER_DEPTH];
};

/*
 * Every queue may have one stream of each kind, because the limit on streams is not modelled. A
 * stream is large, so a queue has it only from its first launch until the queue is empty.
 */
struct sim_streams {
    struct sim_context *context;
    struct ordered_chain chain; /* used if the queue is in order */
    struct sim_paced_stream *by_use[STREAM_USES];
    const struct trace_series *last_series; /* of the queue's latest job */
    struct work_key last_key;
};

struct sim_job {
    struct arbiter_job scheduled;
    struct paced_job paced;
    struct ordered_chain own_chain; /* used if the queue is out of order */
    const struct trace_series *series;
    struct job_result *result;
    struct sim_streams *streams;
    size_t described_step; /* the step that has these traits under the present grant */
    struct step_traits traits;
    int64_t heard_ns; /* when news of the job's release reaches the runner */
    struct list in_unheard;
    struct arbiter_edge edges[];
};

struct sim_runner {
    struct sim_gpu gpu;
    const int64_t *now;     /* the simulation's clock */
    struct list preloading; /* contexts with a preload to come */
    int64_t wake_ns;        /* when a job that could not launch may be able to */
    bool has_news;          /* something else has happened that may let such a job launch */
    struct launcher launcher;
    struct list spare_streams;
    int64_t release_heard_ns;  /* that of the latest job to be released */
    struct list unheard_holds; /* jobs that go on launching until holds_heard_ns */
    int64_t holds_heard_ns;
    bool polls_all_streams;
    bool lacks_memory;
};

/* The runner and the streams must start zeroed. */
void sim_runner_init(struct sim_runner *runner, const struct machine *machine,
                     const struct policy *policy, const int64_t *now);
void sim_streams_init(struct sim_streams *streams, struct sim_context *context);
void sim_runner_clear(struct sim_runner *runner); /* frees the streams */

/* Call this when the queue has no jobs left. */
void sim_runner_take_streams_back(struct sim_runner *runner, struct sim_streams *streams);

/* Sets up job->paced from the job's other members, before the job is released. */
void sim_runner_add(struct sim_runner *runner, struct sim_job *job);

/* Gives the job the arbiter's latest grant or hold. */
void sim_runner_grant(struct sim_job *job);

/* Starts a job that has just been released, on its queue's pregrant. */
void sim_runner_start_pregranted(struct sim_job *job, const struct grant *pregrant);

/* Applies the settings that the arbiter wants for a context. */
void sim_runner_configure(struct sim_runner *runner, struct sim_context *context);

/* Stops the job, as launcher_recall() does. */
void sim_runner_recall(struct sim_job *job, enum outcome outcome);

/* Fails the job, and every other job of its queue that has work in flight. */
void sim_runner_abort(struct sim_job *job);

/* Takes note of the launches that have ended by now. */
void sim_runner_collect(struct sim_runner *runner);

/* Most instants concern only the GPU, and sim_runner_launch() would then do nothing. */
static inline bool sim_runner_may_launch(const struct sim_runner *runner)
{
    return runner->has_news || *runner->now >= runner->wake_ns || !list_empty(&runner->preloading);
}

/* Returns true if it advanced a job, and the arbiter should then run again. */
bool sim_runner_launch(struct sim_runner *runner);

/* When the runner next has something to do, if the GPU and the arbiter do nothing before then. */
int64_t sim_runner_next_poll(struct sim_runner *runner);
