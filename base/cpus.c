#include "base/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"

unsigned usable_cpus(void)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    return (unsigned)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

/* The rest of the first line that starts so, in line; NULL if there is none. */
static char *find_line(const char *path, const char *start, char line[PATH_MAX])
{
    FILE *file = fopen(path, "re");
    bool found = false;

    while (file && !found && fgets(line, PATH_MAX, file))
        found = strncmp(line, start, strlen(start)) == 0;
    if (file)
        fclose(file);
    if (!found)
        return NULL;
    line[strcspn(line, "\n")] = '\0';
    return line + strlen(start);
}

/* cpu.max holds "QUOTA PERIOD", or "max PERIOD". */
static unsigned own_quota(const char *root, const char *cgroup)
{
    char path[2 * PATH_MAX], line[PATH_MAX], *rest;
    unsigned long long quota, period;

    snprintf(path, sizeof(path), "%s%s/cpu.max", root, cgroup);
    if (!find_line(path, "", line))
        return UINT_MAX;
    quota = strtoull(line, &rest, 10);
    period = strtoull(rest, NULL, 10);
    return period ? (unsigned)MIN(quota / period, UINT_MAX) : UINT_MAX;
}

unsigned cpus_in_quota(const char *membership, const char *root)
{
    char line[PATH_MAX], *cgroup = find_line(membership, "0::", line), *slash;
    unsigned least = own_quota(root, "");

    for (; cgroup && (slash = strrchr(cgroup, '/')); *slash = '\0') {
        unsigned quota = own_quota(root, cgroup);

        least = MIN(least, quota);
    }
    return least;
}
