/*
 * Reads the limits that control groups put on this process, under cgroup v1 or v2. Each figure is
 * the tightest one of the process's cgroup and its ancestors, or UINT64_MAX if none has a limit.
 */
#pragma once

#include <stdint.h>

struct cgroup_view {
    const char *membership; /* a file in the format of /proc/self/cgroup */
    const char *root;       /* where v2 is mounted, or the folder that has v1's mounts */
};

#define OWN_CGROUPS ((struct cgroup_view){ "/proc/self/cgroup", "/sys/fs/cgroup" })

/* The number of whole CPUs that the quota allows. */
uint64_t cgroup_cpus(struct cgroup_view view);

uint64_t cgroup_memory_limit(struct cgroup_view view);

/* How much more memory may be used. Page cache counts as free, since the kernel can drop it. */
uint64_t cgroup_memory_headroom(struct cgroup_view view);
