/*
 * Estimates how long the device is idle between a program's launches. The gate cannot see each
 * short kernel end without slowing the program down, so it samples instead. Now and then the
 * monitor thread checks whether the program has work on the device, and the share of checks that
 * find none is taken as the idle share of the time between launches.
 *
 * Only short intervals from one launch to the next are estimated and sampled. An interval in which
 * the program waited for the device or for the gate is never discounted, and the monitor sees the
 * work end in a long interval. The meter reads no clock and calls nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum gap_sample {
    GAP_SAMPLE_NONE,
    GAP_SAMPLE_BUSY,
    GAP_SAMPLE_IDLE,
};

/* Starts zeroed, and then takes the device to be always busy. */
struct gap_meter {
    int64_t launched_ns; /* when the current interval began; 0 if it is not estimated */
    int64_t cost_ns;     /* of the launch that began it, for which the device was certainly busy */
    int64_t until_sample_ns; /* counts only time in estimated intervals */
    enum gap_sample sample;  /* taken in the current interval */
    bool contested;          /* as of that sample */
    unsigned samples;
    int64_t idle_share; /* in parts of 65,536 */
};

/*
 * Ends the current interval and begins the next. Returns the idle time of the interval that ended,
 * which is seen_idle_ns unless that interval is estimated. cost_ns is the launch's cost if known,
 * or 0.
 */
int64_t gap_meter_note_launch(struct gap_meter *meter, int64_t cost_ns, int64_t seen_idle_ns,
                              int64_t now);

/* The program has waited for the device, or the gate has delayed its launch. */
void gap_meter_note_wait(struct gap_meter *meter);

bool gap_meter_wants_sample(const struct gap_meter *meter, int64_t now);
int64_t gap_meter_next_sample(const struct gap_meter *meter); /* NEVER if not yet known */

/*
 * `contested` says that a cap or another queue may depend on the estimate. Otherwise only usage
 * figures depend on it, so the meter asks for far fewer samples once its average is complete.
 */
void gap_meter_note_sample(struct gap_meter *meter, bool idle, bool contested);
