/*
 * A client process for the chaos test. In a loop, it connects, runs batches of jobs and checks each
 * job's receipt. Its waits have no timeout, so a lost receipt shows as a hang. If the library or
 * the daemon breaks a promise, the client says which and exits with 1.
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

/* This is mapped from a file by the test, its clients and the daemon. */
struct shared_state {
    struct fault_injection injection; /* must be first: the daemon maps only this */
    char socket[64], module[512];
    atomic_bool over;
    struct {
        _Atomic(uint64_t) batches, clean_batches, receipts;
    } clients[ROLES];
};

/* Runs the client until shared->over is set. Returns the process's exit status. */
int client_main(struct shared_state *shared, enum role role, uint64_t seed);
