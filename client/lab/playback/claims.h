/*
 * A queue's claims are its budget and its CUs: the terms that admission can refuse. The queues of a
 * recording were not all open at once, so their claims may not fit together. Once admission has
 * refused a recorded queue, each recorded queue holds its claims only from its first job to its
 * last, in every lap. Live runs and simulations both use these rules.
 */
#pragma once

#include "client/lab/playback/run.h"

/* Opens the queue with the contract if it is not open yet, and otherwise amends the queue. */
typedef int claims_apply(void *context, const struct contract *contract, struct reason *why);

struct claimant {
    const struct replay_plan *plan;
    struct run *run;
    size_t queue;
    claims_apply *apply;
    void *context;
};

/* Queues must be opened in the order of the trace. */
int claims_open(const struct claimant *claimant, struct reason *why);

/*
 * Call this before each release. If the claims are refused, the job runs without them and the queue
 * gets a warning, unless the plan's claims_must_fit.
 */
int claims_take(const struct claimant *claimant, struct reason *why);

/* Call this after release_next(). Gives the claims back if the queue's lap has ended. */
void claims_give_back(const struct claimant *claimant);
