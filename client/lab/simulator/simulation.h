/*
 * One device of a plan on a virtual clock: the daemon's own arbiter, with models of the clients,
 * the runners and the GPU around it. It reads no real clock and uses only integers.
 */
#pragma once

#include "client/lab/playback/claims.h"
#include "client/lab/simulator/runner.h"

/*
 * The instant at which the trace starts. It is not 0, which the arbiter takes to mean "never set".
 */
#define SIMULATION_START_NS SEC

struct sim_config {
    const struct machine *machine;
    const struct policy *policy;
    int64_t max_blocking_ns;
    int64_t default_timeout_ns;
    bool preemption; /* where the machine has time slices */
};

struct simulated_queue {
    struct simulation *simulation;
    struct arbiter_queue scheduled;
    struct sim_streams streams;
    const struct trace_queue *traced; /* NULL if the queue is on another device */
    struct claimant claimant;
    bool claims_run_budget;
    struct queue_result *result;

    uint64_t waiting;
    int64_t last_ended_ns;
    int64_t full_until_ns; /* when the queue last stopped being full */
    int64_t due_ns;
    struct heap_node in_due;
};

struct simulation {
    struct sim_config config;
    const struct replay_plan *plan;
    const struct trace *trace;
    struct run *run;
    uint64_t max_waiting;           /* the most unfinished jobs in each queue */
    struct simulated_queue *queues; /* by their indices in the trace */
    struct arbiter_tenant *tenants;
    struct map runs, users, classes;
    struct sim_context *contexts;
    struct sim_job *spare_job;

    int64_t now, next_ns;
    int64_t active_ns; /* when the daemon last had anything to do */
    struct heap due;   /* queues with a job to release */
    uint64_t last_id;
    uint64_t jobs_left;
    uint64_t news; /* counts releases and ends, which other queues' jobs may be waiting for */
    struct arbiter arbiter;
    struct sim_runner runner;
};

/*
 * Simulates the device of the given queue, and opens all of that device's queues. If admission
 * refuses a queue, the reason names the queue.
 */
int simulation_new(struct simulation **simulation, const struct sim_config *config,
                   const struct replay_plan *plan, size_t queue, struct run *run,
                   struct reason *why);
void simulation_free(struct simulation *simulation);

/*
 * Does all that happens at the next instant. Returns 1, or 0 once every job has its result, or an
 * error.
 */
int simulation_step(struct simulation *simulation, struct reason *why);
