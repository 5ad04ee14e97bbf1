/*
 * A process whose main thread has called pthread_exit() ends when its last thread does. The gate's
 * threads never end, so the gate must notice when only they are left, and end the process itself.
 */
#pragma once

/* Call with the gate's lock, from the program's thread, before the gate starts a thread. */
void last_thread_note_start(void);

/* Called by the monitor, without the lock. Starts exit(0) if the program has no thread left. */
void last_thread_check(void);
