/*
 * For the gate's threads that each have a connection of their own to the daemon. Nothing here warns
 * of a missing daemon, because connection.c does. These functions need no lock.
 */
#pragma once

#include "client/common/protocol_client.h"

/* Connects and says hello. Leaves daemon->until set, so that a first request shares the timeout. */
bool rejoin_connect(struct protocol_client *daemon);

/* Each function is given the thread's own state. */
struct rejoin_steps {
    const char *thread_name;
    int64_t retry_ns; /* the pause before each further attempt to join */
    bool (*join)(void *state);
    void (*follow)(void *state); /* returns, having disconnected, when the daemon has gone */
    void (*tend)(void *state);   /* or NULL; runs before each pause */
};

/* The body of a thread that follows each daemon in turn. Its creator may have joined the first. */
_Noreturn void rejoin_forever(const struct rejoin_steps *steps, void *state, bool joined);
