/*
 * Decides when a launch may go. A launch waits while the daemon holds its job. After that it goes
 * at once if no rival could outrank it, or if the hardware would preempt it for that rival.
 * Otherwise it is paced: it goes as late as will keep the device busy, because a rival has to wait
 * for whatever is in flight.
 */
#pragma once

#include "client/gate/stream_state.h"

/*
 * Call with the gate's lock, which is dropped while the launch waits. Sets the call's key, piece,
 * cost_ns and paced. stream_state_begin_launch() and stream_state_end_launch() must follow.
 */
void throttle_launch(struct hooked_call *call, struct stream_state *state);
