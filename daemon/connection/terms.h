/* The terms that clients ask for: how they are read, and who may have them. */
#pragma once

#include "daemon/connection/transport.h"
#include "proto/contract_message.h"

/* A contract as the daemon keeps it: the arbiter's part, and its own. */
struct terms {
    struct contract contract;
    bool timeout_is_default;
    bool overlap_is_automatic; /* the gate asked for it */
    bool overlap_is_settled;   /* an amendment named it, and the gate has no more say */
    Gpuarb__Runner runner;
    bool confined;
};

int terms_check_priority(const struct client *client, int32_t priority, struct reason *why);

/*
 * Refuses what this client may not ask for, and leaves the rest to the arbiter. Terms that stay as
 * they were need no permission; for a new queue, had is NULL.
 */
int terms_read(const struct client *client, const Gpuarb__Contract *message,
               const struct terms *had, struct terms *terms, struct reason *why);

/* These messages point into what they describe, and into the mask that the caller supplies. */
void terms_describe(struct terms *terms, Gpuarb__Contract *message, Gpuarb__CuMask *mask);
