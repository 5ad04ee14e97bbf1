/*
 * Tells from a process's cgroups which system unit, Slurm job, pod or container the process is in.
 * Only the parts of a path that root has made count, so a user cannot pose by creating cgroups.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "proto/limits.h"
#include "proto/slurm_facts.h"

enum engine {
    ENGINE_SLURM,
    ENGINE_KUBERNETES,
    ENGINE_CONTAINER,
    ENGINE_NONE,
};

extern const char *const engine_names[]; /* as a rule gives them; ends with NULL */
extern const char *const engine_nouns[]; /* "job", "pod" and "container" */

struct engine_workload {
    enum engine engine;
    char id[40];            /* a job's number, a pod's uid, or the start of a container's id */
    struct slurm_facts job; /* without the SPANK plugin, this has only the uid */
};

/* cgroups is as in struct peer_identity, and uid is the process's own. */
struct engine_workload workload_of(const char *cgroups, uid_t uid);

enum {
    UNIT_NAME_BYTES = 256,
};

/* Whether the process is in a system unit that matches the shell pattern. If so, this names it. */
bool workload_in_unit(const char *cgroups, const char *pattern, char unit[UNIT_NAME_BYTES]);
