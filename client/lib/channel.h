/*
 * Sends requests and receives replies, over the socket or the rings. One thread may send while
 * another receives. The caller must ensure that there is at most one sender and one receiver.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "client/common/protocol_client.h"
#include "proto/gpuarb.pb-c.h"
#include "proto/limits.h"
#include "proto/packet.h"
#include "proto/ring.h"
#include "proto/wire.h"

/* A waiting thread polls until spin_until, and then sleeps until `until`. */
struct wait_limits {
    int64_t spin_until;
    int64_t until;
};

/* Call between polls. Returns false when it is time to sleep. */
bool wait_limits_spin(const struct wait_limits *limits, int64_t now);

/* Starts zeroed, except for the socket. */
struct client_channel {
    int socket;
    struct ring_pair rings;
    atomic_uint socket_waiters; /* calls whose reply comes by socket, even with rings attached */

    /* Only the sending thread uses these. */
    bool writes_ring;
    uint8_t outgoing[PACKET_MAX];

    /* Only the receiving thread uses these. */
    bool reads_ring;
    struct packet_fds fds; /* of the last packet */
    struct arena arena;    /* holds the last reply */
    struct reply_fragments fragments;
    uint8_t incoming[PACKET_MAX];
};

void channel_close(struct client_channel *channel);

/*
 * Never blocks. fd is a descriptor to attach, or -1. Returns -EAGAIN when there is no room, and
 * -EPIPE when the daemon is gone.
 */
int channel_send(struct client_channel *channel, const Gpuarb__Request *request, int fd,
                 struct reason *why);

/* The reply is valid until the next call. After any error but -ETIMEDOUT, the channel is dead. */
int channel_receive(struct client_channel *channel, const struct wait_limits *limits,
                    Gpuarb__Reply **reply, struct reason *why);

/*
 * Asks the daemon to make the socket readable at its next reply. Only the receiver may call this.
 * Returns false if a reply is already waiting in the ring.
 */
bool channel_arm(struct client_channel *channel);

/* For the receiver. Takes the descriptor that came with the last reply, or returns -1. */
int channel_take_fd(struct client_channel *channel);
