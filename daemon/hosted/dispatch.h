/* Between the arbiters and the workers: actions become commands, and events go back. */
#pragma once

#include "daemon/hosted/worker.h"

/* Does all that the arbiters ask. Returns when they must next be asked. */
int64_t dispatch_actions(struct daemon *daemon);

/* For a worker that has caught up, after it fell too far behind to be sent each change. */
void dispatch_grants_anew(struct worker *worker);

/* -EPROTO if the event makes no sense. */
int dispatch_event(struct worker *worker, const struct event *event, const char *text);

/* Its process has ended: started jobs fail, and the others wait for the next process. */
void dispatch_worker_lost(struct worker *worker, const struct reason *exit_reason);

/* There will be no next process. */
void dispatch_fail_waiting(struct worker *worker, const struct reason *why);
