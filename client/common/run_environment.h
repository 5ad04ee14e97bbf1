/* Reads which `gpuarbctl run` this process is under. The gate and the library both use it. */
#pragma once

#include <stddef.h>

#include "client/common/gate_environment.h"
#include "proto/limits.h"

struct run_environment {
    char id[RUN_ID_LENGTH + 1]; /* empty outside a run */
    unsigned leader;
    unsigned char contract[GATE_CONTRACT_BYTES_MAX];
    size_t contract_bytes; /* 0 if the environment holds no contract */
};

/* Returns the values from when this code was loaded, because a program may clear its environment.
 */
const struct run_environment *run_environment(void);

/* Reads the environment again, for `gpuarbctl run` once it has set the variables. */
void run_environment_refresh(void);
