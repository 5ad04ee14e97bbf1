/*
 * A client process for the chaos test. It connects, runs a batch of jobs, accounts for each, and
 * does so again. It waits for ever where it waits at all, so a lost receipt shows as a hang. If a
 * promise is broken, it says which and exits with 1.
 */
#pragma once

#include <stdbool.h>

#include "tests/chaos/fault_injection.h"

enum role {
    ROLE_SUBMITTER, /* one-off jobs, over the socket */
    ROLE_STARTER,   /* prepared jobs, through the rings */
    ROLE_LEASE_CLIENT,
    ROLE_MIXED,
    ROLES,
};

/* In memory that all the processes share. */
struct shared_state {
    struct fault_injection injection; /* first, for the daemon */
    char socket[64], module[512];
    atomic_bool over;
    struct {
        _Atomic(uint64_t) batches, clean_batches, receipts;
    } clients[ROLES];
};

/* Returns the exit status, once the shared says that it is over. */
int client_main(struct shared_state *shared, enum role role, uint64_t seed);
