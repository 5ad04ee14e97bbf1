/* Which queue a launch belongs to: a lease that is open, or the process's own on that GPU. */
#pragma once

#include "client/preload/queue.h"

/* The first call for a GPU joins the daemon. NULL if memory has run out. */
struct queue *membership_queue(const char *uuid);

/* For the keeper: notices a daemon that has gone or come, and tells it of unpaced calls. */
void membership_renew(void);

/* In a forked child. */
void membership_disown(void);
