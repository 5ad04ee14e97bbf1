#include "base/namespace.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

uint64_t pid_namespace_of_link(const char *path)
{
    static const char start[] = "pid:[";
    char text[32] = "";

    if (readlink(path, text, sizeof(text) - 1) < 0 || strncmp(text, start, strlen(start)) != 0)
        return 0;
    return strtoull(text + strlen(start), NULL, 10);
}

uint64_t pid_namespace(const char *proc)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/self/ns/pid", proc);
    return pid_namespace_of_link(path);
}
