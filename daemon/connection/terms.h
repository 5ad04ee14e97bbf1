/* Reads the contract that a client asks for, and checks it against the client's rule. */
#pragma once

#include "daemon/connection/transport.h"
#include "proto/contract_message.h"

/* A queue's contract, and what the daemon knows about it that the arbiter does not need. */
struct terms {
    struct contract contract;
    term_bits chosen; /* by the client or by `set`, so that a class does not replace them */
    term_bits from_class;
    bool lenient;
    bool timeout_is_default;
    bool overlap_is_automatic; /* the gate turned overlap on, not the user */
    bool overlap_is_settled;   /* somebody has set overlap, so the gate may not change it */
    Gpuarb__Runner runner;
    bool confined;
};

int64_t terms_default_timeout(const struct client *client);
int terms_check_priority(const struct client *client, int32_t priority, struct reason *why);
int terms_check_permissions(const struct client *client, const struct contract *contract,
                            struct reason *why);

/*
 * Fills *terms from the message. This refuses what the client may not ask for; the arbiter checks
 * ranges and admission. `had` is the queue's current terms, or NULL for a new queue. A term that
 * does not change needs no permission.
 */
int terms_read(const struct client *client, const Gpuarb__Contract *message,
               const struct terms *had, struct terms *terms, struct reason *why);

/* Fills *message, which then points into *terms and to *mask. */
void terms_describe(struct terms *terms, Gpuarb__Contract *message, Gpuarb__CuMask *mask);
