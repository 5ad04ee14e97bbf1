/* Asks Slurm's controller about a job, because a user can set any variable in the job. */
#pragma once

#include "proto/slurm_facts.h"

int controller_describe_job(uint32_t job, const char *node, struct slurm_facts *facts,
                            struct reason *why);
