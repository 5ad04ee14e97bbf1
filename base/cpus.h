/* How much CPU this process has. */
#pragma once

/* How many this thread may run on. */
unsigned usable_cpus(void);

/*
 * How many the tightest quota pays for, of a cgroup and those above it; UINT_MAX with no quota.
 * membership is a file like /proc/self/cgroup, and root is where version 2 is mounted.
 */
unsigned cpus_in_quota(const char *cgroup_file, const char *root);
