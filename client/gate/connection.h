/*
 * The gate's connections to the daemon, and the choice of queue for a launch: an open lease if
 * there is one, or else the process's own queue on that GPU. These functions need the gate's lock.
 */
#pragma once

#include "client/gate/queue.h"

/* A stopped daemon accepts connections but never answers, so connecting needs a timeout. */
#define JOIN_TIMEOUT_NS SEC

/* How often the gate's threads check whether the daemon has exited or started. */
#define RENEW_EVERY_NS (250 * MSEC)

/* The first call for a GPU connects to the daemon. Returns NULL if memory has run out. */
struct gate_queue *connection_find_queue(const char *uuid);

/* Whether the daemon has stopped answering a queue on that GPU. */
bool connection_is_unmanaged(const char *uuid, int64_t now);

/* Called by the monitor. Drops dead connections, reconnects, and reports unpaced calls. */
void connection_renew(void);

/* Closes the sockets that a forked child has inherited. This one needs no lock. */
void connection_close_in_child(void);
