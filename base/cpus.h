/* The CPUs on which a thread may run. */
#pragma once

enum {
    NO_CPU = -1
};

/* Returns the number of CPUs in the calling thread's affinity mask. */
unsigned usable_cpus(void);

/*
 * Confines the calling thread to one CPU. NO_CPU gives the thread its former CPUs back. The threads
 * and processes that a pinned thread starts inherit the pin. A pin serves only speed, so a pin that
 * the kernel refuses still counts as made.
 */
void thread_pin(int cpu);
int thread_pinned_cpu(void); /* or NO_CPU */

/*
 * Moves a pinned thread to another CPU and unpins it, so that slow work does not hold up the other
 * threads that are pinned there. It does nothing to a thread that is not pinned.
 */
void thread_leave_pinned_cpu(void);
