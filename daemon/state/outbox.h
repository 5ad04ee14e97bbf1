/* A queue of packets for a client or a worker. They are sent in order, by socket or by ring. */
#pragma once

#include "base/list.h"
#include "proto/ring.h"

struct outbox {
    struct list packets;
    size_t bytes;
};

/* Bytes that packets refer to until they are sent. It comes from malloc(). */
struct payload {
    unsigned refs;
    _Alignas(16) char data[];
};

void payload_unref(struct payload *payload); /* ignores NULL */

enum flush_result {
    FLUSHED,
    FLUSHED_ENOUGH, /* the rest is left for the next call, so that this call stays short */
    SOCKET_FULL,
    RING_FULL, /* the ring's reader will send a kick when there is room */
};

void outbox_init(struct outbox *outbox);
void outbox_clear(struct outbox *outbox);

/* Appends a packet of that size for the caller to fill in. Returns NULL when out of memory. */
void *outbox_add(struct outbox *outbox, size_t size, bool by_ring);

/* The packet continues with this part of the payload, which is copied only when it is sent. */
void *outbox_add_with_payload(struct outbox *outbox, size_t size, struct payload *payload,
                              size_t offset, size_t payload_bytes);

/* Moves all the packets of `from` to the end of the outbox. */
void outbox_take(struct outbox *outbox, struct outbox *from);

/* Returns an enum flush_result, or an error if the peer has gone or has damaged the ring. */
int outbox_flush(struct outbox *outbox, int socket, struct ring *ring);
