/*
 * The gate's background thread. It ends jobs that the program does not wait for, reports their
 * usage, sends heartbeats, and reconnects to the daemon. No launch passes through it.
 */
#pragma once

/* Call with the gate's lock. Starts the thread if it is not running. */
void monitor_start(void);

/* Call without the gate's lock, once there is work to watch. */
void monitor_wake(void);
