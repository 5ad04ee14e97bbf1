/*
 * The gate's connections to the daemon, and the choice of queue for a launch: a lease that is
 * in force if there is one, or else the process's own queue on that GPU. These functions need the
 * gate's lock.
 */
#pragma once

#include "client/gate/queue.h"

/* A stopped daemon accepts connections but never answers, so connecting needs a timeout. */
#define JOIN_TIMEOUT_NS SEC

/* How often the gate's threads check whether the daemon has exited or started. */
#define RENEW_EVERY_NS (250 * MSEC)

/* The first call for a GPU connects to the daemon. Returns NULL if memory has run out. */
struct gate_queue *connection_find_queue(const struct stream_state *state);

/* Finds or creates the process's own queue on that GPU, without connecting. May return NULL. */
struct gate_queue *connection_own_queue(const char *uuid);

/* Passes the work that a lease's queue has in flight to the process's own queue. */
void connection_hand_over(struct gate_queue *lease);

/* Whether the daemon has stopped answering a queue on that GPU. */
bool connection_is_unmanaged(const char *uuid, int64_t now);

/*
 * For a launch that its queue neither grants nor holds. The first says whether the daemon is truly
 * stopped or gone. If not, call the second, which may drop the lock, and find the queue again.
 */
bool connection_is_lost(struct gate_queue *queue);
void connection_recover(struct gate_queue *queue);

/*
 * Called by the monitor on each tick, so that left-over work gets a connection to be paid through.
 * May drop the lock, unless the queue is a lease's. Returns whether it changed anything.
 */
bool connection_maintain(struct gate_queue *queue, int64_t now);

/* Called by the monitor. Drops dead connections, reconnects, and reports unpaced calls. */
void connection_renew(void);
