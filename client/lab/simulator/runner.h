/*
 * Does for a simulated device what daemon/worker/runner.c and the gate do for a real one, for all
 * its contexts together. What it has to tell the arbiter, it tells at once.
 */
#pragma once

#include "client/lab/simulator/task.h"

struct sim_runner {
    struct sim_gpu gpu;
    bool takes_turns;       /* tasks go round, whatever their ranks */
    struct list granted;    /* tasks with more to launch, best first */
    struct list busy;       /* lanes */
    struct list preloading; /* contexts with a preload to come */
    uint64_t pass;
    int64_t wake_ns; /* when sim_runner_launch() may find something that it did not */
    struct costs costs;
};

/* For one that starts zeroed. */
void sim_runner_init(struct sim_runner *runner, const struct machine *machine,
                     const struct policy *policy);

void sim_runner_grant(struct sim_runner *runner, struct task *task);
void sim_runner_recall(struct task *task);

/* Starts a job that has just been released, on its queue's pregrant. */
void sim_runner_start_pregranted(struct sim_runner *runner, struct task *task,
                                 const struct grant *pregrant, int64_t now);

/* Applies the settings that the arbiter wants for a context. */
void sim_runner_configure(struct sim_runner *runner, struct sim_context *context, int64_t now);

/* Fails the task, and whatever else its queue has in flight. */
void sim_runner_abort(struct task *task, int64_t now);

/* Meters what is running, and lands what has finished. */
void sim_runner_collect(struct sim_runner *runner, int64_t now);

/* True if it did anything, after which the arbiter should have its say. */
bool sim_runner_launch(struct sim_runner *runner, int64_t now);

/* When either of those may next have something to do, if the GPU and the arbiter do nothing. */
int64_t sim_runner_next_poll(struct sim_runner *runner);
