/*
 * Gives a driver call that stalls the whole context the rank of whoever asked for it. The service
 * thread makes such a call when the runner has no work that outranks it, and the runner launches
 * nothing of that rank or lower until the call is over. Higher work is never held.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum quiesce_kind {
    QUIESCE_LAUNCHES, /* the call stalls launches for as long as it takes itself */
    QUIESCE_DRAIN,    /* it also waits for running kernels, so none may be in flight */
};

/*
 * Service thread. Returns true once the runner agrees, or false at the instant give_up. Either way
 * the truce then holds until quiesce_end().
 */
bool quiesce_begin(enum quiesce_kind kind, int32_t priority, int64_t give_up);
void quiesce_end(void);

/* Runner, once each pass: one load, and no fence. */
bool quiesce_is_requested(void);

/*
 * Runner, if one is asked. top_priority is the highest among the tasks that have work in flight or
 * are granted with more to launch: INT32_MIN for none, INT32_MAX for a reservation. Returns the
 * highest priority that may not launch now, or INT32_MIN.
 */
int32_t quiesce_consider(int32_t top_priority, bool in_flight);
