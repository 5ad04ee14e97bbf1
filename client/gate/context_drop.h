/*
 * The calls that may destroy a context. The gate must not touch that context's streams and events
 * during such a call or after it, but must go on watching the work of every other context. Call
 * these two around the real function, without the gate's lock.
 */
#pragma once

#include "client/gate/call.h"

void context_drop_begin(const struct hooked_call *call);
void context_drop_end(const struct hooked_call *call, bool succeeded);
