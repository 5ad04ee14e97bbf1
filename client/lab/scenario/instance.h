/*
 * An instance is one running entry of a scenario. A single thread takes it from loading the plugin
 * to cleaning up.
 */
#pragma once

#include "client/lab/scenario/message.h"
#include "client/lab/scenario/run_context.h"

#define STOP_CHECK_NS (50 * MSEC) /* how often a blocked wait checks the stop flag */

/* The caller sets the first four members and leaves the rest zero. */
struct instance {
    const struct run_context *context;
    const struct scenario_entry *entry;
    gpuarb_client *client;
    int message_fd;

    gpuarb_queue queue;
    void *state;                /* private to the instance_ops */
    struct iteration iteration; /* the current iteration; the instance_ops own its stamps */
    size_t step_capacity;
};

/*
 * The operations of one kind of instance: a built-in workload or a user's plugin. An operation
 * returns -ECANCELED if the run is stopped while it waits.
 */
struct instance_ops {
    int (*load)(struct instance *instance, const char **title, struct reason *why);
    int (*initialize)(struct instance *instance, struct reason *why);

    /* Optional: called before and after each iteration. */
    int (*begin)(struct instance *instance, struct reason *why);
    int (*end)(struct instance *instance, struct reason *why);

    int (*perform)(struct instance *instance, enum script_phase phase, struct reason *why);

    /* Always called, even if an earlier operation failed. */
    void (*clean_up)(struct instance *instance);
};

extern const struct instance_ops hosted_instance_ops; /* state is a struct script */
extern const struct instance_ops plugin_instance_ops;

/* Runs the instance to its end, and then sends MESSAGE_ENDED. A failure stops the whole run. */
void instance_run(struct instance *instance);

/* Helpers for the implementations of instance_ops. */

/* Opens a queue with the entry's contract. The entry's CU mask applies only if `confined`. */
int instance_open_queue(const struct instance *instance, uint32_t flags, bool confined,
                        gpuarb_queue *queue, struct reason *why);

/* Returns the time until the iteration's deadline (at least 1 ns), or 0 without a deadline. */
int64_t instance_time_left(const struct instance *instance);

/* Waits for the job's receipt and adds it to the iteration. Fails unless the job completed. */
int instance_await(struct instance *instance, gpuarb_job job, struct span *on_device,
                   struct reason *why);

/* Appends a copy of the step to the iteration. */
int instance_add_step(struct instance *instance, const struct step_record *step,
                      struct reason *why);
