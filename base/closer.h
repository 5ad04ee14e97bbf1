/*
 * Closes descriptors on another thread. Closing one that a stranger sent can block for seconds,
 * and the last close of a large memfd frees all its pages.
 */
#pragma once

#include "base/reason.h"

int closer_start(struct reason *why);

/* Takes ownership. -1 is allowed. */
void close_later(int fd);
