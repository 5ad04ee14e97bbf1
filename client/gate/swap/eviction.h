/* An eviction and a return, from start to end. Call these without any lock. */
#pragma once

#include "client/gate/swap/swap.h"

/* Drains the program by `until`, and then moves at least those bytes out. */
int eviction_run(struct swap_gpu *gpu, uint64_t bytes, uint64_t host_limit, int64_t until,
                 struct reason *why);

/* Brings all swapped-out memory back, as soon as it fits, and opens the barrier. */
void eviction_undo(void);

void eviction_reset_in_child(void);
