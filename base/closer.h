/*
 * Closes descriptors and frees large blocks on another thread, so that the event loop does not
 * block. Closing a descriptor that a client sent can take seconds, and the last close of a large
 * memfd frees all its pages.
 */
#pragma once

#include "base/reason.h"

int closer_start(struct reason *why);

/* Takes ownership of fd, and ignores -1. If the thread's queue is full, closes fd at once. */
void close_later(int fd);

/* Like free(), for memory that may be so large that unmapping it takes long. */
void free_later(void *memory);
