/* The one message that ends each job. */
#pragma once

#include "daemon/sched/job.h"

void send_receipt(struct job *job);

/* The error in it: 0 for a job that ran to its end. */
int explain_outcome(const struct job *job, struct reason *why);

/* For a start that never became a job. */
void send_refusal_receipt(struct client *client, uint64_t number, int error, struct reason *why);
