#include "daemon/config/workload.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "daemon/config/cgroup_pattern.h"

enum {
    SHORT_CONTAINER_ID = 12, /* as `podman ps` and `docker ps` show it */
};

const char *const engine_names[] = { "slurm", "kubernetes", "container", NULL };
const char *const engine_nouns[] = { "job", "pod", "container" };

/*
 * The last star of each pattern is the id. Slurm may put the node's name before "slurmstepd" or
 * after "slurm". The other engines have one layout under systemd and one without it.
 */
static const struct {
    enum engine engine;
    const char *pattern;
} layouts[] = {
    { ENGINE_SLURM, "/slurm*/uid_*/job_*" },
    { ENGINE_SLURM, "/*.slice/*slurmstepd.scope/job_*" },
    { ENGINE_KUBERNETES, "/kubepods.slice/kubepods-pod*.slice" },
    { ENGINE_KUBERNETES, "/kubepods.slice/kubepods-*.slice/kubepods-*-pod*.slice" },
    { ENGINE_KUBERNETES, "/kubepods/pod*" },
    { ENGINE_KUBERNETES, "/kubepods/*/pod*" },
    { ENGINE_CONTAINER, "/*.slice/docker-*.scope" },
    { ENGINE_CONTAINER, "/docker/*" },
    { ENGINE_CONTAINER, "/*.slice/libpod-*.scope" },
    { ENGINE_CONTAINER, "/*.slice/*.slice/libpod-*.scope" },
    { ENGINE_CONTAINER, "/libpod_parent/libpod-*" },
    { ENGINE_CONTAINER, "/libpod_parent/*/libpod-*" },
};

static struct engine_workload describe(enum engine engine, const char *path, const char *captured,
                                       uid_t uid)
{
    const char *slash = strrchr(captured, '/'), *owner = strchr(path + 1, '/');
    struct engine_workload workload = { engine, .job.uid = uid };

    snprintf(workload.id, sizeof(workload.id), "%.*s",
             engine == ENGINE_CONTAINER ? SHORT_CONTAINER_ID : (int)sizeof(workload.id) - 1,
             slash ? slash + 1 : captured);
    /* systemd gives a hyphen in a slice's name a meaning, so the kubelet writes underscores. */
    for (char *at = workload.id; engine == ENGINE_KUBERNETES && (at = strchr(at, '_'));)
        *at = '-';
    if (engine == ENGINE_SLURM && strncmp(owner, "/uid_", strlen("/uid_")) == 0)
        workload.job.uid = (uid_t)strtoul(owner + strlen("/uid_"), NULL, 10);
    if (engine == ENGINE_SLURM)
        slurm_facts_load((uint32_t)strtoul(workload.id, NULL, 10), &workload.job);
    return workload;
}

struct engine_workload workload_of(const char *cgroups, uid_t uid)
{
    struct cgroup_captures captures;

    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
        for (const char *path = cgroups; *path; path = strchr(path, '\n') + 1)
            if (cgroup_pattern_match(layouts[i].pattern, path, &captures))
                return describe(layouts[i].engine, path, captures.text, uid);
    return (struct engine_workload){ .engine = ENGINE_NONE };
}

/*
 * A path's unit is its first component that is not a slice. What lies below may have been
 * delegated, as the units of a user's own systemd are. systemd puts an underscore before a name
 * that could clash with the kernel's files.
 */
static bool find_unit(const char *path, char unit[UNIT_NAME_BYTES])
{
    while (*path == '/') {
        size_t length = strcspn(path += 1 + (path[1] == '_'), "/\n");

        snprintf(unit, UNIT_NAME_BYTES, "%.*s", (int)length, path);
        if (fnmatch("*.slice", unit, 0) != 0)
            return length > 0;
        path += length;
    }
    return false;
}

bool workload_in_unit(const char *cgroups, const char *pattern, char unit[UNIT_NAME_BYTES])
{
    for (const char *path = cgroups; *path; path = strchr(path, '\n') + 1)
        if (find_unit(path, unit) && fnmatch(pattern, unit, FNM_NOESCAPE) == 0)
            return true;
    return false;
}
