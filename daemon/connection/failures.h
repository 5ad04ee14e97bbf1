/*
 * Remembers a client's most recent jobs that were skipped, were cancelled or failed. A job that
 * depends on such a job must end in the same way, however late it is submitted. The table is
 * bounded, because the daemon cannot remember every job.
 */
#pragma once

#include "base/map.h"
#include "core/grant.h"

struct failure {
    uint64_t number;
    enum outcome outcome;
};

/* This struct starts zeroed. */
struct failures {
    struct failure *ring;
    uint64_t count;
    struct map by_number;
    uint64_t forgotten_through; /* every failure with a higher job number is still known */
};

void failures_add(struct failures *failures, uint64_t number, enum outcome outcome);

/* Forgets a job number that the client is using again, for example after a refusal. */
void failures_retract(struct failures *failures, uint64_t number);

/*
 * Returns how an ended job failed, OUTCOME_OK if it did not, or OUTCOME_NONE if that is forgotten.
 */
enum outcome failures_recall(const struct failures *failures, uint64_t number);
void failures_clear(struct failures *failures);
