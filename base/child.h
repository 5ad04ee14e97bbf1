/*
 * Child processes that do not outlive their parent. The caller keeps each child's pid in a
 * variable, and these functions set that variable to 0 once the child is reaped, so that no signal
 * can reach an unrelated process that has reused the pid.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/reason.h"

/*
 * Forks. *pid becomes the child's pid in the parent, and 0 in the child or on failure. The child
 * receives death_signal when its parent dies.
 */
int child_fork(pid_t *pid, int death_signal, struct reason *why);

/*
 * Reaps the child and returns true if it has ended, without blocking. Returns false if *pid is 0.
 * status is as for waitpid(), and may be NULL.
 */
bool child_has_ended(pid_t *pid, int *status);

/* Sends the signal (0 sends none) and waits for the child to end. Does nothing if *pid is 0. */
void child_stop(pid_t *pid, int signal_number);
