/*
 * What Slurm's controller says about a job. The SPANK plugin writes these facts, as root, to a file
 * that lasts as long as the job. The daemon reads that file for any client in the job's cgroup, so
 * nothing in the job can change the facts, and they survive a restart of the daemon.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/reason.h"

#define SLURM_JOBS_FOLDER "/run/gpuarb-slurm"

struct slurm_facts {
    uid_t uid;
    char qos[128]; /* empty on a cluster with no accounting */
    char partition[128];
    uint32_t shards;      /* the job's, on this node */
    uint32_t node_shards; /* of all the node's GPUs */
};

int slurm_facts_save(uint32_t job, const struct slurm_facts *facts, struct reason *why);
void slurm_facts_remove(uint32_t job);

/* Returns false, and leaves *facts alone, if the plugin has saved nothing about the job. */
bool slurm_facts_load(uint32_t job, struct slurm_facts *facts);
