/*
 * Keeps the program's calls off the GPU while it drains for an eviction, and while any of its
 * memory is swapped out. The barrier is for the whole process, since one call can reach two GPUs.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/reason.h"
#include "client/gate/call.h"

/* The members of a call_guard. */
void barrier_await(const struct hooked_call *call);
bool barrier_enter(struct hooked_call *call);
void barrier_leave(const struct hooked_call *call);

/* The same for a call that has no hook. Between these two, all memory is on the GPU. */
void barrier_enter_waiting(void);
void barrier_leave_waiting(void);

/*
 * Call with the context lock. Stops the program's calls and waits for its work to end. On success
 * it returns with the memory lock, and the barrier stays closed until barrier_open().
 */
int barrier_close(int64_t until, struct reason *why);

/* Call with the memory lock, when no memory is swapped out. */
void barrier_open(void);

void barrier_reset_in_child(void);
