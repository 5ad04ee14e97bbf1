/* Finds out how many CPUs this process can use. */
#pragma once

/* Returns the number of CPUs in the calling thread's affinity mask. */
unsigned usable_cpus(void);

/*
 * Returns the number of whole CPUs that the tightest quota of a cgroup and its ancestors allows, or
 * UINT_MAX if none has a quota. cgroup_file has the format of /proc/self/cgroup, and root is the
 * mount point of cgroup v2.
 */
unsigned cpus_in_quota(const char *cgroup_file, const char *root);
