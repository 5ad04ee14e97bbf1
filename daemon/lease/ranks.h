/*
 * The gated queues of a run that uses several GPUs. They may be the ranks of a distributed job,
 * whose collective kernels each spin until every rank has launched its part. Holding one rank then
 * wastes the GPUs of the others and uses up their caps, and two such runs can deadlock. So a rank
 * reports when its work is stalled, and the held ranks on other GPUs are let go a launch at a time.
 * Those launches are charged like any other.
 *
 * A tenant's gated queues that are in no run, and in the same class or in none, are treated alike
 * while a cap holds them.
 */
#pragma once

#include "daemon/lease/lease.h"

/* Joining does nothing unless the queue is the gate's. */
void ranks_join(struct lease_queue *rank);
void ranks_leave(struct lease_queue *rank);

/* Call when the queue has a job without a grant. */
void ranks_note_waiting(struct lease_queue *rank);

/* Call after the queue has been charged. */
void ranks_note_use(struct lease_queue *rank);

/* The program saw at at_ns that its work had been overdue since since_ns. */
void ranks_note_stall(struct lease_queue *rank, int64_t since_ns, int64_t at_ns);
