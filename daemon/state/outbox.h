/* A queue of packets for a client or a worker. They are sent in order, by socket or by ring. */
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
    RING_FULL, /* the ring's reader will send a kick when there is room */
};

void outbox_init(struct outbox *outbox);
void outbox_clear(struct outbox *outbox);

/* Appends a packet of that size for the caller to fill in. Returns NULL when out of memory. */
void *outbox_add(struct outbox *outbox, size_t size, bool by_ring);

/* Moves all the packets of `from` to the end of the outbox. */
void outbox_take(struct outbox *outbox, struct outbox *from);

/* Returns an enum flush_result, or an error if the peer has gone or has damaged the ring. */
int outbox_flush(struct outbox *outbox, int socket, struct ring *ring);
