/* Packets on their way to a client or a worker, in order, by socket or by ring. */
#pragma once

#include "base/list.h"
#include "proto/ring.h"

struct outbox {
    struct list packets;
    size_t bytes;
};

enum flush_result {
    FLUSHED,
    SOCKET_FULL,
    RING_FULL, /* its reader will say when there is room */
};

void outbox_init(struct outbox *outbox);
void outbox_clear(struct outbox *outbox);

/* Room for the caller to write a packet in, or NULL. */
void *outbox_add(struct outbox *outbox, size_t size, bool by_ring);

/* Returns an enum flush_result, or an error if the peer has gone or has damaged the ring. */
int outbox_flush(struct outbox *outbox, int socket, struct ring *ring);
