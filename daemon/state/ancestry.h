/* Reads from /proc where a process comes from. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * Returns a pidfd of the nearest among this process and its ancestors that has `own_pid` in its own
 * pid namespace, or -1 if there is none.
 */
int ancestry_open_pidfd(pid_t pid, pid_t own_pid);

/* Returns when the process started, in clock ticks since boot, or 0 if that cannot be read. */
uint64_t ancestry_start_time(pid_t pid);
