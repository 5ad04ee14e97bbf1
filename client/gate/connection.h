/* Which queue a launch belongs to: a lease that is open, or the process's own on that GPU. */
#pragma once

#include "client/gate/queue.h"

/* A daemon that is stopped takes connections, but never answers. */
#define JOIN_TIMEOUT_NS SEC

/* How often the gate's threads look for a daemon that has gone or come. */
#define RENEW_EVERY_NS (250 * MSEC)

/* The first call for a GPU joins the daemon. NULL if memory has run out. */
struct gate_queue *connection_find_queue(const char *uuid);

/* Whether the daemon has stopped answering a queue on that GPU. */
bool connection_is_unmanaged(const char *uuid, int64_t now);

/* For the keeper: notices a daemon that has gone or come, and tells it of unpaced calls. */
void connection_renew(void);

/* In a forked child. */
void connection_close_in_child(void);
