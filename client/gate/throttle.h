/*
 * When a launch may go. It goes at once if no rival could outrank it, or if the hardware would
 * preempt it for that rival. Otherwise it goes as late as will keep the device busy, since what is
 * in flight is what the rival would wait for.
 */
#pragma once

#include "client/gate/stream_state.h"

/* Lets go of the gate's lock while it waits. Sets the call's piece, and how it is to be paced. */
void throttle_launch(struct hooked_call *call, struct stream_state *state);
