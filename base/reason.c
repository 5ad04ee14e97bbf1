#include "base/reason.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PRINTF_LIKE(3, 0)
static void set_with_cause(struct reason *why, const char *cause, const char *format, va_list args)
{
    struct reason joined;
    size_t length;

    vsnprintf(joined.text, sizeof(joined.text), format, args);
    length = strlen(joined.text);
    if (*cause)
        snprintf(joined.text + length, sizeof(joined.text) - length, ": %s", cause);
    *why = joined;
}

void reason_set(struct reason *why, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    set_with_cause(why, "", format, args);
    va_end(args);
}

void reason_prefix(struct reason *why, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    set_with_cause(why, why->text, format, args);
    va_end(args);
}

int reason_from_errno(struct reason *why, const char *format, ...)
{
    int code = errno;
    char cause[128];
    va_list args;

    va_start(args, format);
    set_with_cause(why, strerror_r(code, cause, sizeof(cause)), format, args);
    va_end(args);
    return -code;
}
