/* The settings that the gate reads from the environment, and its messages on standard error. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/reason.h"
#include "client/common/gate_environment.h"

struct gate_settings {
    char socket[PATH_MAX]; /* empty: search the default paths */
    bool strict, swappable, needs_mps, debug;
    const char *lost_limit; /* a driver's variable that `run` set and the program lacks, or NULL */
};

/* Returns the settings as they were at start-up, because a program may clear its environment. */
const struct gate_settings *gate_settings(void);

/* Returns the path to give socket_connect(), which is NULL for the default paths. */
static inline const char *gate_socket_path(void)
{
    return gate_settings()->socket[0] ? gate_settings()->socket : NULL;
}

PRINTF_LIKE(1, 2) void gate_log(const char *format, ...);

/* Prints the reason, and ends the program with status 1. */
_Noreturn void gate_fatal(const struct reason *why);

/* Tells the user that launches escape the gate, or under --strict ends the program. */
void gate_lacks_control(const struct reason *why);
