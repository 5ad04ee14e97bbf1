#include "base/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/attribute.h"
#include "base/util.h"

unsigned usable_cpus(void)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    return (unsigned)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

/*
 * Returns the CPUs that one cgroup's own limit allows. cpu.max holds "QUOTA PERIOD", or "max
 * PERIOD" for no limit.
 */
static unsigned own_quota(const char *root, const char *cgroup, size_t length)
{
    char text[64], *rest;
    unsigned long long quota, period;

    attribute_read(text, sizeof(text), "%s%.*s/cpu.max", root, (int)length, cgroup);
    quota = strtoull(text, &rest, 10);
    period = strtoull(rest, NULL, 10);
    return period ? (unsigned)MIN(quota / period, UINT_MAX) : UINT_MAX;
}

unsigned cpus_in_quota(const char *cgroup_file, const char *root)
{
    char text[4 * PATH_MAX]; /* any cgroup v1 lines come before the v2 line */
    const char *cgroup =
        attribute_find(attribute_read(text, sizeof(text), "%s", cgroup_file), "0::");
    unsigned least = own_quota(root, "", 0);

    for (size_t length = cgroup ? strcspn(cgroup, "\n") : 0; length > 0; length--) {
        unsigned quota = strchr("/\n", cgroup[length]) ? own_quota(root, cgroup, length) : UINT_MAX;

        least = MIN(least, quota);
    }
    return least;
}
