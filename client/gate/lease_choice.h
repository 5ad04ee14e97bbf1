/*
 * Decides which of the program's open leases a launch belongs to. Every function here needs the
 * gate's lock.
 */
#pragma once

#include "client/gate/queue.h"

/* Returns the lease's queue, or NULL if the launch belongs to the process's own queue. */
struct gate_queue *lease_choose(const struct stream_state *state);

/*
 * A thread that is held in one lease's launch cannot end its other leases, which may be what holds
 * that launch. An event loop is such a thread. So while another lease of the calling thread has a
 * grant, this function changes the view to let the launch go under that grant.
 *
 * Returns whether the thread has any other lease on the GPU, and so should not sleep for long.
 */
bool lease_borrow_grant(const struct gate_queue *held, struct lease_view *view, int64_t now);
