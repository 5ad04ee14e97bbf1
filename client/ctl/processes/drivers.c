#include "client/ctl/processes/drivers.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int gpu_processes_add(struct gpu_processes *processes, uint32_t device, uint32_t pid,
                      uint64_t memory_bytes, struct reason *why)
{
    struct gpu_process *list = processes->list;

    for (size_t i = 0; i < processes->count; i++)
        if (list[i].device == device && list[i].pid == pid)
            return 0;
    list = reallocarray(list, processes->count + 1, sizeof(*list));
    if (!list)
        return fail_no_memory(why);
    list[processes->count++] =
        (struct gpu_process){ .device = device, .pid = pid, .memory_bytes = memory_bytes };
    processes->list = list;
    return 0;
}

char *read_attribute(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    FILE *file;

    va_start(args, path_format);
    vsnprintf(path, sizeof(path), path_format, args);
    va_end(args);
    file = fopen(path, "re");
    text[file ? fread(text, 1, size - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    return text;
}
