/*
 * Detects a launch-bound program: one whose speed is limited by how fast it can launch, so that it
 * leaves the device mostly idle. Holding lower work for such a program wastes the device. Letting
 * that work overlap costs the program up to one of the neighbour's time slices at each wait, which
 * is small only beside a long run of launches.
 *
 * Time spent launching earns credit, and each wait spends some. The detector is slow to say yes and
 * quick to revoke that verdict. It reads no clock and calls nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed. */
struct launch_bound {
    bool is_bound;
    /* The first and latest launch since a wait; latest is 0 for none. */
    int64_t began_ns, launched_ns;
    int64_t launching_ns; /* the time spent on those launches */
    bool throttled; /* the gate delayed one of them, so their rate says nothing about the program */
    int64_t credit_ns;
    unsigned revocations;
};

void launch_bound_note_launch(struct launch_bound *detector, bool throttled, int64_t now);

/* The program has seen its work end. preempts says that the neighbours have short time slices. */
void launch_bound_note_wait(struct launch_bound *detector, bool preempts, int64_t now);

/* The program has stopped launching without waiting for its work. */
void launch_bound_note_idle(struct launch_bound *detector);
