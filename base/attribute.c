#include "base/attribute.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *attribute_read(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    FILE *file;
    int length;

    va_start(args, path_format);
    length = vsnprintf(path, sizeof(path), path_format, args);
    va_end(args);
    file = (size_t)length < sizeof(path) ? fopen(path, "re") : NULL;
    text[file ? fread(text, 1, size - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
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
