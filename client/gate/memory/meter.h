/*
 * The driver's own figure for this process's memory on a GPU, from NVML or from KFD's files.
 *
 * The driver lists processes by their pids on the host, which a process in a container does not
 * know. So the gate finds its process by allocating a few random sizes, and seeing whose figure
 * follows. Other processes' allocations do not disturb that, nor any later reading.
 *
 * Call these without the memory lock.
 */
#pragma once

#include "client/gate/memory/account.h"

/* Returns the key of this process in the driver's list, or 0 if the driver does not tell. */
uint64_t meter_find_self(const struct memory_account *account);

bool meter_read(const struct memory_account *account, uint64_t key, uint64_t *bytes);
