/*
 * How a CU's thread shares the host's cores. A real GPU leaves the cores to the programs that feed
 * it. These threads fill the cores, so they must yield to those programs, and yet must not starve
 * beside unrelated work.
 */
#pragma once

#include "base/spin.h"

/* Each thread has one of these, which starts zeroed. */
struct host_yield {
    atomic_uint state;
    struct spinner spinner;
};

void host_yield_enter_thread(void);
void host_yield_between_blocks(struct host_yield *yield, int64_t now);

/*
 * Polls briefly and then sleeps, until another thread calls host_yield_wake(). A wake-up that came
 * before the wait also counts.
 */
void host_yield_wait(struct host_yield *yield);
void host_yield_wake(struct host_yield *yield);
