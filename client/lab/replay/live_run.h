/*
 * Plays a plan against a real daemon. The calling process forks the client processes, which go
 * through the phases of the run together, and stops the run if any of them ends early.
 */
#pragma once

#include "client/lab/playback/run.h"
#include "client/lab/replay/calibration.h"

struct live_run {
    const struct replay_plan *plan;
    struct run *run; /* each queue's `device` must already be set */
    const char *socket;
    const struct calibrations *calibrations; /* must cover every queue's device */
};

/* The calling process must have a single thread, because this function forks. */
int live_run_play(const struct live_run *live, struct reason *why);

/* Refuses, or warns about, the properties of tenants that a live run cannot reproduce. */
int live_run_check_tenants(const struct trace *trace, struct reason *why);
