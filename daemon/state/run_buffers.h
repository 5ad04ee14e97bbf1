/*
 * The device buffers that a run's processes allocate in workers count against the run's memory
 * limit. The daemon keeps their sum in a slot of its own in the tenant's ledger. The hidden run
 * of a class is charged in the same way.
 */
#pragma once

#include "daemon/state/device.h"
#include "daemon/state/run.h"

/* Both do nothing for a NULL run. */
int run_buffers_charge(const struct tenant_run *run, const struct device *device, uint64_t bytes,
                       struct reason *why);
void run_buffers_refund(const struct tenant_run *run, const struct device *device, uint64_t bytes);

/* A class's group in the ledger depends on its tenant's name, so call this after a renaming. */
void run_buffers_follow_renaming(const struct daemon *daemon);
