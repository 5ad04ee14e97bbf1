/* Decodes a client's packet and takes it to its handler. */
#pragma once

#include "daemon/connection/transport.h"
#include "proto/packet.h"

struct request {
    struct client *client;
    const Gpuarb__Request *message;
    uint64_t tag;
    int fd; /* closed afterwards, unless the handler takes it and leaves -1 */
    struct reason why;
};

/* A handler returns 0 once it has replied or arranged to, or an error with the reason in why. */
typedef int request_handler(struct request *request);

/* The caller closes what stays in fds, which is NULL for a packet from the ring. */
void request_handle(struct client *client, const void *packet, size_t size, struct packet_fds *fds);

void client_name_after_process(struct client *client);

/* Copies a name that a client chose, or refuses it. */
int request_copy_name(char name[NAME_MAX_BYTES + 1], const char *chosen, struct reason *why);
