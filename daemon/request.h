/* Decodes a client's packet, checks it, and calls the handler for its kind of request. */
#pragma once

#include "daemon/connection/transport.h"

/* The caller closes the descriptors that stay in fds. fds is NULL for a packet from the ring. */
void request_handle(struct client *client, const void *packet, size_t size, struct packet_fds *fds);

/* The stages of that, for large_request.c. The first two may run on any thread. */
const Gpuarb__Request *request_decode(struct arena *arena, const void *data, size_t size);
int request_check_fields(struct request *request);
int request_dispatch(struct request *request, size_t descriptors);
void request_refuse(struct request *request, int error);

/* For a packet that did not decode in this arena. Its tag is unknown, so it cannot be refused. */
void request_drop_sender(struct client *client, const struct arena *arena);
