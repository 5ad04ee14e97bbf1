#include "client/lib/api.h"

#include <gpuarb.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/debug.h"

enum {
    STRUCT_ALIGNMENT = 8,
    STRUCT_BYTES_MAX = 4096, /* a larger size means that the caller did not initialise the struct */
};

static _Thread_local struct reason last_error;
static pthread_once_t environment_read = PTHREAD_ONCE_INIT;
static bool logs_calls;

static void read_environment(void)
{
    logs_calls = debug_wants("calls");
}

PRINTF_LIKE(2, 0) static void log_call(int result, const char *format, va_list args)
{
    char call[256], line[sizeof(call) + sizeof(last_error) + 64];

    vsnprintf(call, sizeof(call), format, args);
    snprintf(line, sizeof(line), "gpuarb[%d]: %s = %d%s%s\n", gettid(), call, result,
             result < 0 ? ": " : "", result < 0 ? last_error.text : "");
    write_to_stderr(line);
}

int api_return(int result, const struct reason *why, const char *format, ...)
{
    if (result < 0)
        last_error = *why;
    pthread_once(&environment_read, read_environment);
    if (logs_calls) {
        va_list args;

        va_start(args, format);
        log_call(result, format, args);
        va_end(args);
    }
    return result;
}

int api_check_flags(uint32_t flags, uint32_t known, const char *type, struct reason *why)
{
    if (flags & ~known)
        return fail(why, -EINVAL, "%s has unknown flags %#x", type, flags & ~known);
    return 0;
}

static uint32_t size_of(const void *theirs)
{
    return *(const uint32_t *)theirs;
}

int api_struct_check(const void *theirs, const char *type, struct reason *why)
{
    uint32_t size = theirs ? size_of(theirs) : STRUCT_ALIGNMENT;

    if (size == 0 || size > STRUCT_BYTES_MAX || size % STRUCT_ALIGNMENT)
        return fail(why, -EINVAL, "%u is not a size of struct %s: use GPUARB_INIT()", size, type);
    return 0;
}

int api_struct_import(void *ours, size_t size, const void *theirs, const char *type,
                      struct reason *why)
{
    int r = api_struct_check(theirs, type, why);

    memset(ours, 0, size);
    if (r < 0 || !theirs)
        return r;
    for (size_t at = size; at < size_of(theirs); at++)
        if (((const char *)theirs)[at])
            return fail(why, -E2BIG, "struct %s sets a member newer than this library (%s)", type,
                        GPUARB_VERSION);
    memcpy(ours, theirs, MIN(size, size_of(theirs)));
    return 0;
}

void api_struct_export(void *theirs, const void *ours, size_t size)
{
    uint32_t their_size = size_of(theirs);

    memcpy(theirs, ours, MIN(size, their_size));
    if (their_size > size)
        memset((char *)theirs + size, 0, their_size - size);
    *(uint32_t *)theirs = their_size;
}

void api_copy_text(char *to, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);

    memcpy(to, text, length);
    to[length] = '\0';
}

const char *gpuarb_version(void)
{
    return GPUARB_VERSION;
}

const char *gpuarb_error(void)
{
    return last_error.text;
}

const char *gpuarb_outcome_name(uint32_t outcome)
{
    static const char *const names[] = {
        [GPUARB_OK] = "ok",           [GPUARB_LATE] = "late",
        [GPUARB_SKIPPED] = "skipped", [GPUARB_CANCELLED] = "cancelled",
        [GPUARB_FAILED] = "failed",   [GPUARB_UNMANAGED] = "unmanaged",
    };

    return outcome >= GPUARB_OK && outcome < ARRAY_SIZE(names) ? names[outcome] : "unknown";
}
