/* Opens a queue for the gate. It needs only libc. */
#pragma once

#include "client/common/lease_client.h"

struct lease_client_request {
    const char *socket;   /* NULL for socket_connect()'s default */
    const void *contract; /* an encoded Contract, whose terms override the environment's */
    size_t contract_bytes;
    const char *uuid; /* replaces the contract's device, unless NULL */
    bool lenient;     /* take less than those terms, if they are refused */
    int64_t until;    /* when to give up on an answer */
};

/*
 * Connects and opens the queue. On success, *why holds the daemon's warning or is empty. The caller
 * must eventually close client->socket, which ends the queue, and call lease_client_free().
 */
int lease_client_join(struct lease_client *client, const struct lease_client_request *request,
                      struct reason *why);
