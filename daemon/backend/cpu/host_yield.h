/*
 * How a CU's thread shares the host. A GPU leaves the cores to the programs that feed it; these
 * threads fill the cores, and must let those programs in without starving beside other work.
 */
#pragma once

#include "base/spin.h"

/* One for each thread; starts zeroed. */
struct courtesy {
    atomic_uint call;
    struct spinner spinner;
};

void courtesy_enter_thread(void);
void courtesy_between_blocks(struct courtesy *courtesy, int64_t now);

/* Polls briefly, then sleeps, until another thread's courtesy_call(), which may have come first. */
void courtesy_await_call(struct courtesy *courtesy);
void courtesy_call(struct courtesy *courtesy);
