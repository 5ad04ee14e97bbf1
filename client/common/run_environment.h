/* Reads the run and the terms from the environment, for both the gate and the library. */
#pragma once

#include "client/common/gate_environment.h"
#include "proto/contract_text.h"

struct run_environment {
    char id[RUN_ID_LENGTH + 1]; /* empty outside a run */
    unsigned leader;
    char terms[CONTRACT_TEXT_BYTES];
};

/* Returns the values from when this code was loaded, because a program may clear its environment.
 */
const struct run_environment *run_environment(void);

/* Reads the environment again, for `gpuarbctl run` once it has set the variables. */
void run_environment_refresh(void);

/* Joins the run that the environment names by now, unless the process is in a run already. */
void run_environment_adopt(void);
