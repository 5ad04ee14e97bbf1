#include "daemon/config/identity.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/attribute.h"
#include "base/namespace.h"
#include "daemon/config/container.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

#define PF_EXITING 0x4 /* among the flags in /proc/PID/stat */

/* The kernel gives these errors when asked for a pidfd of a process that has been reaped. */
static bool means_gone(int error)
{
    return error == ESRCH || error == EINVAL;
}

int identity_open_pidfd(const struct peer_identity *identity)
{
    socklen_t size = sizeof(int);
    int pidfd;

    if (getsockopt(identity->socket, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) == 0)
        return pidfd;
    if (means_gone(errno))
        return -1; /* another process may have the pid by now */
    return (int)syscall(SYS_pidfd_open, identity->peer.pid, 0);
}

/*
 * /proc may belong to an outer pid namespace, where the peer's pid names another process. A pidfd's
 * fdinfo has the number that is valid in /proc.
 */
static pid_t find_proc_pid(struct peer_identity *identity)
{
    const char *number = NULL;
    char info[256];
    int pidfd;

    if (identity->proc_pid)
        return identity->proc_pid;
    pidfd = identity_open_pidfd(identity);
    if (pidfd >= 0) {
        attribute_read(info, sizeof(info), "/proc/self/fdinfo/%d", pidfd);
        number = attribute_find(info, "Pid:");
        close(pidfd);
    }
    identity->proc_pid = number ? (pid_t)strtol(number, NULL, 10) : identity->peer.pid;
    return identity->proc_pid;
}

/* Reads /proc/PID/name. The caller frees *text, even after an error. */
static int read_proc(struct peer_identity *identity, const char *name, char **text,
                     struct reason *why)
{
    size_t room = 0;
    char path[64];
    FILE *file;
    int r = 0;

    if (identity->peer.pid == 0)
        return fail(why, -ESRCH, "the process is outside gpuarbd's pid namespace");
    snprintf(path, sizeof(path), "/proc/%d/%s", find_proc_pid(identity), name);
    file = fopen(path, "re");
    if (!file || getdelim(text, &room, '\0', file) < 0)
        r = fail_errno(why, "cannot read %s", path);
    if (file)
        fclose(file);
    return r;
}

static int ask_socket_for_groups(struct peer_identity *identity, struct reason *why)
{
    socklen_t size = 0;

    if (getsockopt(identity->socket, SOL_SOCKET, SO_PEERGROUPS, &(gid_t){ 0 }, &size) == 0)
        return 0;
    identity->groups = errno == ERANGE ? malloc(size) : NULL;
    if (!identity->groups ||
        getsockopt(identity->socket, SOL_SOCKET, SO_PEERGROUPS, identity->groups, &size) < 0)
        return fail_errno(why, "cannot tell its groups");
    identity->group_count = size / sizeof(gid_t);
    return 0;
}

static int parse_groups(struct peer_identity *identity, char *status, struct reason *why)
{
    char *at = (char *)attribute_find(status, "Groups:"), *end;

    if (!at)
        return fail(why, -ENODATA, "the kernel does not tell its groups");
    at[strcspn(at, "\n")] = '\0';
    identity->groups = calloc(strlen(at) / 2 + 1, sizeof(gid_t));
    if (!identity->groups)
        return fail_no_memory(why);
    for (unsigned long group; group = strtoul(at, &end, 10), end > at; at = end)
        identity->groups[identity->group_count++] = (gid_t)group;
    return 0;
}

static int read_groups(struct peer_identity *identity, struct reason *why)
{
    char *status = NULL;
    int r;

    if (identity->socket >= 0)
        return ask_socket_for_groups(identity, why);
    r = read_proc(identity, "status", &status, why);
    if (r == 0)
        r = parse_groups(identity, status, why);
    free(status);
    return r;
}

int identity_in_group(struct peer_identity *identity, gid_t group, struct reason *why)
{
    int r;

    if (identity->peer.gid == group)
        return 1;
    r = identity->knows_groups ? 0 : read_groups(identity, why);
    if (r < 0)
        return r;
    identity->knows_groups = true;
    for (size_t i = 0; i < identity->group_count; i++)
        if (identity->groups[i] == group)
            return 1;
    return 0;
}

/* In /proc/PID/stat the flags are the seventh field after the name, which may contain any byte. */
static bool says_exiting(const char *stat)
{
    const char *field = strrchr(stat, ')');

    for (int i = 0; field && i < 7; i++)
        field = strchr(field + 1, ' ');
    return !field || strtoul(field, NULL, 10) & PF_EXITING;
}

/*
 * An exiting process appears to be in the root cgroup, and a dead process's pid may be reused. So
 * what was read from /proc counts only if the process is still alive afterwards.
 */
static int check_alive(struct peer_identity *identity, struct reason *why)
{
    char *stat = NULL;
    int r = read_proc(identity, "stat", &stat, why);
    struct pollfd ended = { .fd = identity_open_pidfd(identity), .events = POLLIN };
    bool gone = ended.fd < 0 ? means_gone(errno) : poll(&ended, 1, 0) != 0;

    if (r == 0 && (gone || says_exiting(stat)))
        r = fail(why, -ESRCH, "the process that connected has ended");
    if (ended.fd >= 0)
        close(ended.fd);
    free(stat);
    return r;
}

/* Reduces each line of "ID:CONTROLLERS:PATH" to its path, in place. */
static int keep_paths(char *text, struct reason *why)
{
    char *kept = text;

    for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        const char *path = memchr(line, '/', (size_t)(end - line));

        if (!path || strncmp(path, "/../", 4) == 0 || strncmp(path, "/..\n", 4) == 0)
            return fail(why, -EXDEV, "its cgroup is outside gpuarbd's cgroup namespace");
        memmove(kept, path, (size_t)(end + 1 - path));
        kept += end + 1 - path;
    }
    *kept = '\0';
    return 0;
}

int identity_read_cgroups(struct peer_identity *identity, struct reason *why)
{
    char *text = NULL;
    int r;

    if (identity->cgroups)
        return 0;
    r = read_proc(identity, "cgroup", &text, why);
    if (r == 0)
        r = check_alive(identity, why);
    if (r == 0)
        r = keep_paths(text, why);
    if (r == 0)
        identity->cgroups = text;
    else
        free(text);
    return r;
}

bool identity_in_our_container(struct peer_identity *identity)
{
    struct reason unused;

    if (!identity->knows_container)
        identity->in_our_container = identity->peer.pid != 0 &&
                                     container_is_ours(find_proc_pid(identity)) &&
                                     check_alive(identity, &unused) == 0;
    identity->knows_container = true;
    return identity->in_our_container;
}

unsigned long identity_root_mount(struct peer_identity *identity)
{
    if (!identity->root_mount && identity->peer.pid != 0)
        identity->root_mount = container_root_mount(find_proc_pid(identity));
    return identity->root_mount;
}

/*
 * An unprivileged daemon may not follow another user's link in /proc/PID/ns, which is why clients
 * send the descriptor. Reading its link cannot block, whatever kind of file a client has sent.
 */
uint64_t identity_pid_namespace(struct peer_identity *identity, int namespace_fd)
{
    struct reason unused;
    uint64_t inode;
    char link[64];

    if (namespace_fd >= 0) {
        snprintf(link, sizeof(link), "/proc/self/fd/%d", namespace_fd);
        return pid_namespace_of_link(link);
    }
    snprintf(link, sizeof(link), "/proc/%d/ns/pid", find_proc_pid(identity));
    inode = pid_namespace_of_link(link);
    if (inode)
        return check_alive(identity, &unused) == 0 ? inode : 0;
    return identity_in_our_container(identity) ? pid_namespace("/proc") : 0;
}

void identity_clear(struct peer_identity *identity)
{
    free(identity->groups);
    free(identity->cgroups);
}
