/* What a process under the gate says of itself, copied out of its page and made safe to show. */
#pragma once

#include "daemon/lease/lease.h"

/* In the request's arena. NULL if the gate has told nothing of the queue, or memory ran out. */
Gpuarb__GateStatus *gate_status_describe(const struct lease_queue *lease);

/* How many launches of all kinds the gate has counted on the queue. */
uint64_t gate_status_launches(const struct lease_queue *lease);
