#include "daemon/state/ancestry.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/attribute.h"

enum {
    GENERATIONS_MAX = 16,
    START_TIME_FIELD = 22, /* of /proc/PID/stat, in which the second field is the name */
};

/* /proc may belong to an outer pid namespace, where the daemon's pids name other processes. */
static bool proc_is_ours(void)
{
    char link[16] = "";

    return readlink("/proc/self", link, sizeof(link) - 1) > 0 && strtol(link, NULL, 10) == getpid();
}

/* The line has the process's pid in each namespace, from the outermost to its own. */
static pid_t innermost_pid(const char *status)
{
    const char *line = attribute_find(status, "NSpid:");
    const char *last = line ? memrchr(line, '\t', strcspn(line, "\n")) : NULL;

    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

int ancestry_open_pidfd(pid_t pid, pid_t own_pid)
{
    const char *parent;
    char status[4096];

    if (own_pid <= 0 || !proc_is_ours())
        return -1;
    for (int i = 0; i < GENERATIONS_MAX && pid > 1; i++) {
        attribute_read(status, sizeof(status), "/proc/%d/status", pid);
        if (innermost_pid(status) == own_pid)
            return (int)syscall(SYS_pidfd_open, pid, 0);
        parent = attribute_find(status, "PPid:");
        pid = parent ? (pid_t)strtol(parent, NULL, 10) : 0;
    }
    return -1;
}

uint64_t ancestry_start_time(pid_t pid)
{
    char stat[1024];
    const char *field;

    if (!proc_is_ours())
        return 0;
    field = strrchr(attribute_read(stat, sizeof(stat), "/proc/%d/stat", pid), ')');
    for (int i = 2; field && i < START_TIME_FIELD; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}
