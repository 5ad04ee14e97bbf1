/* One entry of a scenario, as it runs: from loading its plugin to cleaning up, on one thread. */
#pragma once

#include "client/lab/scenario/message.h"
#include "client/lab/scenario/run_context.h"

#define STOP_CHECK_NS (50 * MSEC) /* how often a wait for the daemon looks up */

/* Set the first four members, and leave the rest zero. */
struct instance {
    const struct run_context *context;
    const struct scenario_entry *entry;
    gpuarb_client *client;
    int message_fd;

    gpuarb_queue queue;
    void *state;                /* the performer's */
    struct iteration iteration; /* under way; the performer owns its stamps */
    size_t step_capacity;
};

/* How an instance's work is done. A call returns -ECANCELED if the run is stopped meanwhile. */
struct instance_ops {
    int (*load)(struct instance *instance, const char **title, struct reason *why);
    int (*initialize)(struct instance *instance, struct reason *why);

    /* Optional: around each iteration. */
    int (*begin)(struct instance *instance, struct reason *why);
    int (*end)(struct instance *instance, struct reason *why);

    int (*perform)(struct instance *instance, enum script_phase phase, struct reason *why);

    /* However far the others got. */
    void (*clean_up)(struct instance *instance);
};

extern const struct instance_ops hosted_instance_ops; /* its state is a struct script */
extern const struct instance_ops plugin_instance_ops;

/* Its last bulletin says how it ended. A failure stops the run. */
void instance_run(struct instance *instance);

/* For performers. */

/* Opens a queue with the entry's terms, and its CUs if confined. */
int instance_open_queue(const struct instance *instance, uint32_t flags, bool confined,
                        gpuarb_queue *queue, struct reason *why);

/* What is left until the iteration's deadline: at least 1, or 0 if it has none. */
int64_t instance_time_left(const struct instance *instance);

/* Collects a receipt and adds it to the iteration. It fails unless the job ran to its end. */
int instance_await(struct instance *instance, gpuarb_job job, struct span *on_device,
                   struct reason *why);

/* Appends a zeroed step to the iteration. NULL when out of memory. */
struct step_record *instance_add_step(struct instance *instance);
