/* Opens a gated queue for a process that has no protobuf library. It needs only libc. */
#pragma once

#include "client/common/lease_client.h"

struct lease_client_request {
    const char *socket;   /* NULL: as socket_connect() finds it */
    const void *contract; /* an encoded Contract */
    size_t contract_bytes;
    const char *uuid; /* replaces its device, unless NULL */
    int64_t until;    /* when to give up on an answer */
};

/*
 * Connects and opens the queue. On 0, *why holds the daemon's warning or empty text, and the caller
 * must in the end close client->socket, which ends the queue, and call lease_client_free().
 */
int lease_client_join(struct lease_client *client, const struct lease_client_request *request,
                      struct reason *why);
