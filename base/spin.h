/*
 * Polling that shares the CPU. A spinner yields, so that spinners can outnumber cores: at once
 * while others take it up, and ever less often while nobody does, for it is blind during the system
 * call. A yield to a busy thread loses a whole time slice, where sleeping and being
 * woken would not: a spinner that sees this happen declines to spin for a while.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

/* How long a thread goes on polling after its last piece of work. */
#define SPIN_WINDOW_NS (200 * USEC)

/* The same after an urgent job that came beside lower work: enough for ten jobs a second. */
#define AUTO_POLL_NS (250 * MSEC)

/* One for each polling thread; starts zeroed. */
struct spinner {
    int64_t yielded_ns;
    int64_t yield_every_ns;
    long switches; /* involuntary ones, as of the last yield */
    int64_t crowded_until_ns;
    int64_t back_off_ns;
};

/* Call between polls. False means that the caller should sleep instead. */
bool spinner_pause(struct spinner *spinner, int64_t now);

/* Sleeps while *word is expected, until woken or the instant. The word may be in shared memory. */
void futex_wait(atomic_uint *word, unsigned expected, int64_t until);
void futex_wake(atomic_uint *word);

/* Asks the kernel to wake this thread promptly: exact timers and a short time slice. */
void thread_prefer_latency(void);
