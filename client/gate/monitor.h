/*
 * The gate's main thread. It ends jobs that the program does not wait for, reports their use, and
 * follows the daemon. No launch passes through it.
 */
#pragma once

/* With the gate's lock. */
void monitor_start(void);

/* Without it, once there is work to watch. */
void monitor_wake(void);
