/*
 * When a launch may go. With no rival that could outrank it, at once. Otherwise as late as will
 * keep the device busy, since what is in flight is what that rival would wait for.
 */
#pragma once

#include "client/preload/lane.h"

/* Lets go of the gate's lock while it waits. Sets the call's piece, and how it is to be paced. */
void admit(struct call *call, struct lane *lane);
