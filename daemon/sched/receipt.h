/* The one message that ends each job. */
#pragma once

#include "daemon/sched/job.h"

/* The runner initialises the message, and may set the fields that only it knows. */
void receipt_send(struct job *job, Gpuarb__Receipt *receipt);

/* The error in it: 0 for a job that ran to its end. */
int receipt_explain_outcome(const struct job *job, struct reason *why);

/* For a start that never became a job. */
void receipt_send_refusal(struct client *client, uint64_t number, int error, struct reason *why);
