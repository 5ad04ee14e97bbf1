/* The gate's settings, and its few words on standard error. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/reason.h"
#include "client/common/gate_environment.h"

struct gate_settings {
    unsigned char contract[GATE_CONTRACT_BYTES_MAX];
    size_t contract_bytes; /* 0 if there is none */
    char socket[PATH_MAX]; /* empty for the usual places */
    bool strict, may_overlap, needs_mps, debug;
};

/* As they were at start-up: a program may clear its environment. */
const struct gate_settings *gate_settings(void);

/* For socket_connect(). */
static inline const char *gate_socket_path(void)
{
    return gate_settings()->socket[0] ? gate_settings()->socket : NULL;
}

PRINTF_LIKE(1, 2) void gate_log(const char *format, ...);

/* Ends the program with status 1. */
_Noreturn void gate_fatal(const struct reason *why);
