/* A scenario in the HIP Plugin Framework's format, as docs/reference/scenarios.md describes it. */
#pragma once

#include "client/lab/scenario/mask.h"
#include "client/lab/scenario/workload.h"
#include "proto/limits.h"

enum {
    WARM_UP_ITERATIONS = 4,
};

/* One element of "plugins", with inherited values filled in. A limit or time of 0 means none. */
struct scenario_entry {
    char name[NAME_MAX_BYTES + 1]; /* the queue's name: printable, and unique in the scenario */
    const char *filename;
    const char *log_name;
    const char *label; /* or NULL */
    struct work work;

    int64_t max_iterations;
    int64_t max_time_ns;
    int64_t release_ns;
    int64_t initialization_delay_ns;
    int64_t deadline_ns;
    int64_t period_ns;
    int64_t priority;
    int64_t cpu_core; /* negative: any */
    struct written_mask mask;

    /* Set by fit_masks(). */
    struct cu_set cus;
    bool confined; /* whether cus is less than the whole device */
};

struct scenario_config {
    cJSON *tree; /* owns every string that the config points to */
    const char *name;
    int64_t device;
    bool use_processes;
    bool do_warmup;
    bool sync_every_iteration;
    bool omit_block_times;
    struct scenario_entry *entries;
    size_t entry_count;
};

/*
 * The path "-" means standard input. An error names the offending key. Free the config even after
 * an error.
 */
int scenario_config_load(struct scenario_config *config, const char *path, struct reason *why);
int scenario_config_parse(struct scenario_config *config, const char *text, struct reason *why);
void scenario_config_free(struct scenario_config *config);
