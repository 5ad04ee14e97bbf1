/*
 * How a CU's thread shares the host. A GPU leaves the cores to the programs that feed it; these
 * threads fill the cores, and must let those programs in without starving beside other work.
 */
#pragma once

#include "base/spin.h"

/* One for each thread; starts zeroed. */
struct host_yield {
    atomic_uint state;
    struct spinner spinner;
};

void host_yield_enter_thread(void);
void host_yield_between_blocks(struct host_yield *yield, int64_t now);

/* Polls briefly, then sleeps, until another thread's host_yield_wake(), which may have come first.
 */
void host_yield_wait(struct host_yield *yield);
void host_yield_wake(struct host_yield *yield);
