/* Copies the gate's counters and warning out of a lease page, and makes their text safe to show. */
#pragma once

#include "daemon/lease/lease.h"

/*
 * Allocates in the request's arena. Returns NULL for a queue with no gate, or when out of memory.
 */
Gpuarb__GateStatus *gate_status_describe(const struct lease_queue *lease);

/* How many launches of all kinds the gate has counted on the queue. */
uint64_t gate_status_launches(const struct lease_queue *lease);
