/*
 * The memory that the driver takes by itself: contexts, modules, kernels' local memory, and
 * padding. Under a limit, it is the driver's figure for the process less what the gate has counted.
 * Without a limit or without that figure, each context is estimated from the size of the GPU.
 *
 * Call these without the memory lock. The call must have its account.
 */
#pragma once

#include "client/gate/memory/memory_call.h"

/* The call has a current context. Counts that context if the gate did not see it being made. */
void implicit_note_context(struct memory_call *call);

/* Charges what the driver has now, even past a limit. */
void implicit_measure(struct memory_call *call);

/* The same, unless the last measurement is recent. */
void implicit_refresh(struct memory_call *call);

/* For the gate's own thread, since a launch can take memory too. This makes no call to CUDA or HIP.
 */
void implicit_refresh_all(void);
