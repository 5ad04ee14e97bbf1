/* A receipt is the message that tells a client how its job ended. */
#pragma once

#include "daemon/sched/job.h"

/* The runner initialises the message, and may set the fields that only it knows. */
void receipt_send(struct job *job, Gpuarb__Receipt *receipt);

/* Returns the error that the job's receipt carries, or 0 if the job ran to its end. */
int receipt_explain_outcome(const struct job *job, struct reason *why);

/* Reports a refused job in a receipt, and remembers the refusal for the jobs that depend on it. */
void receipt_send_refusal(struct client *client, uint64_t number, int error, struct reason *why);
