/* The thread that carries out the daemon's orders for one GPU, and the reports to the daemon. */
#pragma once

#include "client/gate/swap/swap.h"

/* Call without any lock. */
void orders_start(struct swap_gpu *gpu);

/* Call with the memory lock, from any thread. Tells the daemon what has changed, if anything. */
void orders_report(struct swap_gpu *gpu);
