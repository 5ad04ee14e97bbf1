/*
 * A process whose main thread has called pthread_exit() ends when its last thread does. The threads
 * of the gate and of the client library never end by themselves, so they must notice when only they
 * are left, and end the process.
 */
#pragma once

/* The names of the threads. The gate's prefix covers the library's threads too. */
#define GATE_THREAD_PREFIX "gpuarb-"
#define LIBRARY_THREAD_NAME "gpuarb-leases"

/* Call from the program's thread, before starting a thread. */
void last_thread_note_start(void);

/* Starts exit(0) if the main thread has exited, and every other thread's name has this prefix. */
void last_thread_check(const char *prefix);
