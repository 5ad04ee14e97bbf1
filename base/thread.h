#pragma once

#include <pthread.h>

/*
 * Like pthread_create(), but blocks all signals in the new thread. Signals are for the event loop,
 * or for the threads of the program that has loaded us.
 */
int background_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
