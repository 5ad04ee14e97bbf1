/* Decodes a client's packet, checks it, and calls the handler for its kind of request. */
#pragma once

#include "daemon/connection/client.h"

/* The caller closes the descriptors that stay in fds. fds is NULL for a packet from the ring. */
void request_handle(struct client *client, const void *packet, size_t size, struct packet_fds *fds);
