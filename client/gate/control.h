/*
 * The control connection. For each NVIDIA GPU that the program uses, a thread of the gate tells
 * gpuarbd whether the context's time slice can be set, and then sets it as gpuarbd says. The calls
 * to the driver are slow, which is why no launching thread makes them. The context gets its default
 * slice back as soon as the daemon has gone or stopped.
 */
#pragma once

#include "client/gate/stream_state.h"

/* Call with the gate's lock for each new stream. The first call for a GPU starts its thread. */
void control_start(const struct stream_state *state);

/* Call with the gate's lock. Returns whether gpuarbd can preempt all lower contexts on that GPU. */
bool control_preempts(const char *uuid);
