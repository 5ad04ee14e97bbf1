/*
 * Busy-polling that shares the CPU.
 *
 * A polling thread calls sched_yield(), so that there can be more such threads than cores. It
 * yields often while other threads want the CPU. While none does, it yields less and less often,
 * because it cannot poll during the system call.
 *
 * Yielding to a CPU-bound thread costs a whole scheduler time slice, whereas a thread that sleeps
 * is woken promptly. After such a slow yield, the spinner tells its caller to sleep for a while.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

/* How long a thread goes on polling after its last piece of work. */
#define SPIN_WINDOW_NS (200 * USEC)

/*
 * How long polling goes on after an urgent job that ran beside lower work. This is enough to keep
 * polling between jobs that come ten times a second.
 */
#define AUTO_POLL_NS (250 * MSEC)

/* How long a thread that has work keeps a CPU which it shares with other polling threads. */
#define SHARED_CPU_TURN_NS (20 * USEC)

/* Each polling thread has its own spinner, which starts zeroed. */
struct spinner {
    bool shares_cpu; /* the caller sets this while the thread is pinned beside other spinners */
    int64_t yielded_ns;
    int64_t yield_every_ns;
    long switches; /* the thread's involuntary context switches, as of the last yield */
    /* Until this instant, spinner_pause() tells the caller to sleep. */
    int64_t crowded_until_ns;
    int64_t back_off_ns;
};

/* Call between polls. False means that the caller should sleep instead. */
bool spinner_pause(struct spinner *spinner, int64_t now);

/* Call between pieces of work, so that the threads which share this CPU get their turns. */
void spinner_note_work(struct spinner *spinner, int64_t now);

/* Call after a sleep, during which those threads have had their turns. */
static inline void spinner_note_sleep(struct spinner *spinner)
{
    spinner->yielded_ns = clock_now();
}

/*
 * Sleeps if *word equals expected, until futex_wake() or the instant `until`. The word may be in
 * shared memory.
 */
void futex_wait(atomic_uint *word, unsigned expected, int64_t until);
void futex_wake(atomic_uint *word);

/* Asks the kernel to wake this thread promptly, with no timer slack and a short time slice. */
void thread_prefer_latency(void);
