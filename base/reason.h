/*
 * Functions return errors as negative errno values. If a person will read the error, the function
 * also fills in a struct reason, which by convention is its last parameter:
 *
 *     return fail(why, -ERANGE, "priority %d is above 99", priority);
 */
#pragma once

#include <errno.h>

#include "base/util.h"

struct reason {
    char text[256];
};

PRINTF_LIKE(2, 3) void reason_set(struct reason *why, const char *format, ...);

/* Turns "cause" into "context: cause". */
PRINTF_LIKE(2, 3) void reason_prefix(struct reason *why, const char *format, ...);

/* Sets "context: strerror(errno)" and returns -errno. */
PRINTF_LIKE(2, 3) int reason_from_errno(struct reason *why, const char *format, ...);

/* Lets compilers and analysers see that an error code is negative. */
static inline int surely_negative(int code)
{
    return code < 0 ? code : -1;
}

/* These are macros, so that compilers and analysers can see the code that is returned. */
#define fail(why, code, ...) (reason_set(why, __VA_ARGS__), (code))
#define fail_in(why, code, ...) (reason_prefix(why, __VA_ARGS__), (code))
#define fail_errno(why, ...) surely_negative(reason_from_errno(why, __VA_ARGS__))
#define fail_no_memory(why) fail(why, -ENOMEM, "out of memory")
