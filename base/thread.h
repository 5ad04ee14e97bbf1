#pragma once

#include <pthread.h>

/*
 * pthread_create(), for a thread that takes no signals: those are for the event loop, or for the
 * threads of the program that has loaded us.
 */
int background_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
