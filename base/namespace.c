#include "base/namespace.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

uint64_t pid_namespace(const char *proc)
{
    static const char start[] = "pid:[";
    char path[PATH_MAX], text[32] = "";

    snprintf(path, sizeof(path), "%s/self/ns/pid", proc);
    if (readlink(path, text, sizeof(text) - 1) < 0 || strncmp(text, start, strlen(start)) != 0)
        return 0;
    return strtoull(text + strlen(start), NULL, 10);
}
