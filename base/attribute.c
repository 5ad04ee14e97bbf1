#include "base/attribute.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *attribute_read(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    size_t filled = 0;
    ssize_t got;
    int length, fd;

    va_start(args, path_format);
    length = vsnprintf(path, sizeof(path), path_format, args);
    va_end(args);
    fd = (size_t)length < sizeof(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    while (fd >= 0 && filled < size - 1 && (got = read(fd, text + filled, size - 1 - filled)) > 0)
        filled += (size_t)got;
    text[filled] = '\0';
    if (fd >= 0)
        close(fd);
    return text;
}

const char *attribute_find(const char *text, const char *start)
{
    for (const char *at = text; (at = strstr(at, start)); at++)
        if (at == text || at[-1] == '\n')
            return at + strlen(start);
    return NULL;
}

uint64_t attribute_number(const char *text, const char *key)
{
    char start[64];
    const char *number;

    snprintf(start, sizeof(start), "%s ", key);
    number = attribute_find(text, start);
    return number ? strtoull(number, NULL, 10) : 0;
}
