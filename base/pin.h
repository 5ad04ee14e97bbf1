/*
 * Confines the main thread to one CPU, for speed alone. No other thread may call these functions.
 *
 * A pin never overrides the administrator's choice of CPUs. It also must not keep the thread
 * waiting behind a real-time thread while other CPUs are idle, so a watchdog thread lifts the pin
 * when the main thread has been runnable but has not run since the watchdog's previous check.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* The time between checks. Each check costs up to 100 us of CPU time in a virtual machine. */
#define PIN_STARVATION_NS (5 * MSEC)
#define PATIENT_PIN_STARVATION_NS (25 * MSEC)

enum {
    NO_CPU = -1
};

/*
 * Pins the thread, or gives it its former CPUs back if cpu is NO_CPU. Repeating the call is cheap.
 * The threads and processes that a pinned thread starts inherit the pin.
 *
 * Returns false, with the thread unpinned, if the thread may not use that CPU or has been moved off
 * it. A real-time thread is never pinned, because it could starve the others that are pinned there.
 */
bool thread_pin(int cpu);
int thread_pinned_cpu(void); /* or NO_CPU */

/* Chooses the longer time between checks, for a thread that has no urgent work. */
void thread_pin_set_patient(bool patient);

/*
 * Moves a pinned thread to another CPU and unpins it, so that it no longer competes with the other
 * threads there. It does nothing to a thread that is not pinned.
 */
void thread_leave_pinned_cpu(void);
