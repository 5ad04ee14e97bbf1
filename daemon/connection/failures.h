/*
 * A client's latest jobs that did not run to their end. A job that comes after one of them must
 * share its fate however late it is submitted, yet the daemon cannot remember every job.
 */
#pragma once

#include "base/map.h"
#include "core/grant.h"

struct failure {
    uint64_t number;
    enum outcome outcome;
};

/* Starts zeroed. */
struct failures {
    struct failure *ring;
    uint64_t count;
    struct map by_number;
    uint64_t forgotten_through; /* no failure with a higher number has dropped out */
};

void failures_add(struct failures *failures, uint64_t number, enum outcome outcome);

/* The number is being used again, as after a refusal. */
void failures_retract(struct failures *failures, uint64_t number);

/* For a job that has ended: its failure, OUTCOME_OK for none, or OUTCOME_NONE if it cannot tell. */
enum outcome failures_recall(const struct failures *failures, uint64_t number);
void failures_clear(struct failures *failures);
