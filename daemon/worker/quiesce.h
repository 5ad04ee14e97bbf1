/*
 * Some driver calls, such as loading a module, stall the whole context. Such a call takes the
 * priority of the queue that asked for it. The service thread makes the call when the runner has no
 * work of a higher priority, and the runner launches nothing of that priority or lower until the
 * call is over. Work of a higher priority is never held.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum quiesce_kind {
    QUIESCE_LAUNCHES, /* the call stalls launches while it lasts */
    QUIESCE_DRAIN,    /* the call also waits for running kernels, so none may be in flight */
};

/*
 * For the service thread. Returns true once the runner agrees, or false at the instant give_up. In
 * both cases the runner then holds work back until quiesce_end().
 */
bool quiesce_begin(enum quiesce_kind kind, int32_t priority, int64_t give_up);
void quiesce_end(void);

/* The runner calls this in each pass. It costs one load, and no fence. */
bool quiesce_is_requested(void);

/*
 * The runner calls this if a quiesce is requested. top_priority is the highest priority among the
 * jobs that have work in flight, or are granted and have more to launch: INT32_MIN for none,
 * INT32_MAX for a reservation. Returns the highest priority that may not launch now, or INT32_MIN.
 */
int32_t quiesce_consider(int32_t top_priority, bool in_flight);
