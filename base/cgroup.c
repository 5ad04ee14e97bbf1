#include "base/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/attribute.h"

/* Reads the figure of the one cgroup in that folder. */
typedef uint64_t figure_reader(const char *folder, bool is_v1);

/* Returns the number at the start of a file, or UINT64_MAX if it is "max", -1 or absent. */
static uint64_t read_number(const char *folder, const char *file)
{
    char text[64], *end;
    uint64_t number = strtoull(attribute_read(text, sizeof(text), "%s/%s", folder, file), &end, 10);

    return end == text ? UINT64_MAX : number;
}

static bool lists_controller(const char *list, const char *controller)
{
    for (size_t length; (length = strcspn(list, ",:\n")); list += length + (list[length] == ','))
        if (length == strlen(controller) && strncmp(list, controller, length) == 0)
            return true;
    return false;
}

/* Each line is ID:CONTROLLERS:PATH. Returns the path of the v1 line with the controller, or NULL.
 */
static const char *find_v1_path(const char *lines, const char *controller)
{
    for (const char *at = lines; at && (at = strchr(at, ':')); at = strchr(at, '\n')) {
        const char *path = strchr(at + 1, ':');

        if (path && lists_controller(at + 1, controller))
            return path + 1;
    }
    return NULL;
}

/* In a container the deeper folders may be missing, and then the root has the container's limit. */
static uint64_t tightest(struct cgroup_view view, const char *controller, figure_reader *read)
{
    char lines[4 * PATH_MAX], folder[PATH_MAX];
    const char *v1_path =
        find_v1_path(attribute_read(lines, sizeof(lines), "%s", view.membership), controller);
    const char *path = v1_path ? v1_path : attribute_find(lines, "0::");
    uint64_t least = UINT64_MAX;

    for (int length = path ? (int)strcspn(path, "\n") : -1; length >= 0; length--) {
        uint64_t figure;

        if (!strchr("/\n", path[length]))
            continue;
        snprintf(folder, sizeof(folder), "%s/%s%.*s", view.root, v1_path ? controller : "", length,
                 path);
        figure = read(folder, v1_path);
        least = MIN(least, figure);
    }
    return least;
}

/* In v2, cpu.max holds the quota and then the period. */
static uint64_t read_cpus(const char *folder, bool is_v1)
{
    uint64_t quota = read_number(folder, is_v1 ? "cpu.cfs_quota_us" : "cpu.max");
    char text[64];
    const char *space = strchr(attribute_read(text, sizeof(text), "%s/cpu.max", folder), ' ');
    uint64_t period = space ? strtoull(space, NULL, 10) : read_number(folder, "cpu.cfs_period_us");

    return quota == UINT64_MAX ? quota : quota / period;
}

/* Above memory.high the kernel throttles the cgroup until it has reclaimed the excess. */
static uint64_t read_memory_limit(const char *folder, bool is_v1)
{
    uint64_t limit = read_number(folder, is_v1 ? "memory.limit_in_bytes" : "memory.max");
    uint64_t high = read_number(folder, "memory.high");

    return MIN(limit, high);
}

static uint64_t read_memory_headroom(const char *folder, bool is_v1)
{
    uint64_t limit = read_memory_limit(folder, is_v1), used;
    char stat[4096];

    if (limit == UINT64_MAX)
        return limit;
    used = read_number(folder, is_v1 ? "memory.usage_in_bytes" : "memory.current");
    attribute_read(stat, sizeof(stat), "%s/memory.stat", folder);
    used -= MIN(used, attribute_number(stat, is_v1 ? "total_active_file" : "active_file") +
                          attribute_number(stat, is_v1 ? "total_inactive_file" : "inactive_file"));
    return limit - MIN(limit, used);
}

uint64_t cgroup_cpus(struct cgroup_view view)
{
    return tightest(view, "cpu", read_cpus);
}

uint64_t cgroup_memory_limit(struct cgroup_view view)
{
    return tightest(view, "memory", read_memory_limit);
}

uint64_t cgroup_memory_headroom(struct cgroup_view view)
{
    return tightest(view, "memory", read_memory_headroom);
}
