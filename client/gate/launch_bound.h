/*
 * Judges whether a program is bound by its own launches, and so leaves the device mostly idle.
 * Holding lower work for such a program wastes the device. Not holding it costs the program up to
 * one of the neighbour's time slices at each wait, which is small only beside a long run of
 * launches. It is pure, slow to say yes, and quick to take that back.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed. */
struct launch_bound {
    bool is_bound;
    int64_t began_ns, launched_ns; /* the first and last launch since a wait; the last 0 for none */
    int64_t launching_ns;          /* spent on those */
    bool throttled; /* one of them was held or paced, which says nothing of the program */
    int64_t credit_ns;
    unsigned revocations;
};

void launch_bound_note_launch(struct launch_bound *detector, bool throttled, int64_t now);

/* The program has seen its work end. preempts says that the neighbours' slices will be kept short.
 */
void launch_bound_note_wait(struct launch_bound *detector, bool preempts, int64_t now);

/* The program has gone quiet without waiting for its work. */
void launch_bound_note_idle(struct launch_bound *detector);
