#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

static enum log_level most_detail = LOG_LEVEL_INFO;

void log_set_level(enum log_level level)
{
    most_detail = level;
}

void log_message(enum log_level level, const char *format, ...)
{
    char line[1024];
    va_list args;

    if (level > most_detail)
        return;
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    text_make_plain(line);
    fprintf(stderr, "gpuarbd: %s%s\n", level == LOG_LEVEL_WARNING ? "warning: " : "", line);
}
