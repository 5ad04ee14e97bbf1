/* The one message that ends each job. */
#pragma once

#include "daemon/server/job.h"

void send_receipt(struct job *job);

/* For a start that never became a job. */
void send_refusal_receipt(struct client *client, uint64_t number, int error, struct reason *why);
