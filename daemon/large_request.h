/*
 * A large request can take a tenth of a second to decode, so a thread decodes it. Its handler then
 * runs as a chore, and may take several steps. The client is paused meanwhile, which keeps its
 * requests in order.
 */
#pragma once

#include "daemon/connection/transport.h"

enum {
    LARGE_PACKET_BYTES = 16 << 10, /* a packet of more than this is a large request */
};

request_handler large_request_handle_memfd;

/* Copies the packet. Returns false when out of memory. */
bool large_request_take_packet(struct client *client, const void *packet, size_t size);
