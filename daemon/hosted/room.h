/* When the driver has no memory for a worker, the daemon evicts swappable programs and retries. */
#pragma once

#include "daemon/hosted/worker.h"

/*
 * Call this when the driver has refused the worker that many bytes. Returns false if no room can be
 * made. Otherwise the worker waits, and is later started, or sent its next resource, again.
 */
bool worker_await_room(struct worker *worker, uint64_t bytes);

bool worker_awaits_room(const struct worker *worker);

/* Call this when the worker has the memory, or needs it no longer. */
void worker_stop_asking(struct worker *worker);
