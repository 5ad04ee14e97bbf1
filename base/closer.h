/*
 * Closes descriptors on another thread, so that the event loop does not block. Closing a descriptor
 * that a client sent can take seconds, and the last close of a large memfd frees all its pages.
 */
#pragma once

#include "base/reason.h"

int closer_start(struct reason *why);

/* Takes ownership of fd, and ignores -1. If the thread's queue is full, closes fd at once. */
void close_later(int fd);
