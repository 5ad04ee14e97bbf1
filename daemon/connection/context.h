/*
 * Decides which clients share a GPU context for their hosted jobs. Kernels in one context can read
 * and overwrite each other's buffers, so by default a context belongs to one process.
 */
#pragma once

#include "daemon/connection/client.h"

/* Ends each warning or refusal that sharing a context would avoid. */
#define HOW_TO_SHARE_A_CONTEXT "to share a context, give processes the same $GPUARB_CONTEXT"

enum context_scope {
    CONTEXT_OF_CONNECTION,
    CONTEXT_OF_PROCESS,
    CONTEXT_NAMED_BY_CLIENT,
    CONTEXT_NAMED_BY_RULE,
};

/* Clients with equal keys share a worker on each device. */
struct context_key {
    enum context_scope scope;
    const struct tenant *tenant; /* NULL if a rule gave the name */
    uint64_t owner;              /* the client's id, its process_id or its pid namespace; or 0 */
    char name[NAME_MAX_BYTES + 1];
};

/* Records what the Hello asks for. namespace_fd is the Hello's descriptor, or -1. */
int context_read_hello(struct client *client, const Gpuarb__Hello *hello, int namespace_fd,
                       struct reason *why);

/* The context of the queues that the client opens from now on. This also sets its process_id. */
struct context_key context_key_of(struct client *client);

/* Gives that key if the client's context has a name, and otherwise returns false. */
bool context_named_key(const struct client *client, struct context_key *key);
bool context_keys_equal(const struct context_key *a, const struct context_key *b);

/* Whether a dropped client was the last connection of its process that had hosted queues. */
bool context_process_has_left(const struct client *dropped);
