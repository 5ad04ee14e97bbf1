/*
 * An unprivileged daemon may not follow the links in another user's /proc/PID/ns or /proc/PID/root,
 * so this file uses only what everybody may read.
 */
#include "daemon/config/container.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/attribute.h"

struct container {
    /* Of the pid namespaces that the daemon can see into, only its own is at its own depth. */
    unsigned pid_depth;
    char uid_map[256];        /* empty if the kernel has no user namespaces */
    char root[512];           /* "MAJOR:MINOR PATH"; empty after a chroot() to a plain directory */
    unsigned long root_mount; /* the id of that mount, which no other mount namespace has */
};

/* The line has one pid for each level of pid namespaces. */
static bool parse_pid_depth(const char *line, struct container *container)
{
    if (strncmp(line, "NSpid:", strlen("NSpid:")) != 0)
        return false;
    for (; *line; line++)
        container->pid_depth += *line == '\t';
    return true;
}

/* The line begins "ID PARENT MAJOR:MINOR PATH MOUNT_POINT". Spaces in the paths are escaped. */
static bool parse_root(const char *line, struct container *container)
{
    int start = 0, end = 0;

    if (sscanf(line, "%*s %*s %n%*s %*s%n", &start, &end) < 0 || strncmp(line + end, " / ", 3) != 0)
        return false;
    container->root_mount = strtoul(line, NULL, 10);
    snprintf(container->root, sizeof(container->root), "%.*s", end - start, line + start);
    return true;
}

/* Reads /proc/process/name until parse() accepts a line. Returns false if it cannot be read. */
static bool scan(const char *process, const char *name,
                 bool (*parse)(const char *line, struct container *container),
                 struct container *container)
{
    char path[64], *line = NULL;
    bool found = false, complete;
    size_t room = 0;
    FILE *file;

    snprintf(path, sizeof(path), "/proc/%s/%s", process, name);
    file = fopen(path, "re");
    if (!file)
        return false;
    while (!found && getline(&line, &room, file) > 0)
        found = parse(line, container);
    complete = found || feof(file);
    free(line);
    fclose(file);
    return complete;
}

static bool read_container(const char *process, struct container *container)
{
    *container = (struct container){ 0 };
    attribute_read(container->uid_map, sizeof(container->uid_map), "/proc/%s/uid_map", process);
    return scan(process, "status", parse_pid_depth, container) &&
           scan(process, "mountinfo", parse_root, container);
}

static bool is_same(const struct container *a, const struct container *b)
{
    return a->pid_depth == b->pid_depth && strcmp(a->uid_map, b->uid_map) == 0 &&
           strcmp(a->root, b->root) == 0;
}

bool container_is_ours(pid_t pid)
{
    /* The daemon never leaves its container, so that is read once and not for every client. */
    static struct container own;
    static bool knows_own;
    struct container client, init;
    char process[16];

    snprintf(process, sizeof(process), "%d", pid);
    if (!read_container(process, &client))
        return false;
    knows_own = knows_own || read_container("self", &own);
    return (knows_own && is_same(&client, &own)) ||
           (read_container("1", &init) && is_same(&client, &init));
}

unsigned long container_root_mount(pid_t pid)
{
    struct container container = { 0 };
    char process[16];

    snprintf(process, sizeof(process), "%d", pid);
    scan(process, "mountinfo", parse_root, &container);
    return container.root_mount;
}
