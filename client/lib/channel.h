/*
 * Whole requests out and whole replies in, over the socket or the rings. One thread may send while
 * another receives; the caller sees to it that there is no more than one of each.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "client/common/protocol_client.h"
#include "proto/gpuarb.pb-c.h"
#include "proto/limits.h"
#include "proto/ring.h"
#include "proto/wire.h"

/* A wait polls until the first instant, then sleeps until the second. */
struct wait_limits {
    int64_t spin_until;
    int64_t until;
};

/* Call between polls. False when it is time to sleep. */
bool wait_limits_spin(const struct wait_limits *limits, int64_t now);

/* Starts zeroed, but for the socket. */
struct client_channel {
    int socket;
    struct ring_pair rings;

    /* The sender's. */
    bool writes_ring;
    uint8_t outgoing[PACKET_MAX];

    /* The receiver's. */
    bool reads_ring;
    struct arena arena; /* holds the last reply */
    struct reply_fragments fragments;
    uint8_t incoming[PACKET_MAX];
};

void channel_close(struct client_channel *channel);

/* Never blocks. fd is -1 for none. -EAGAIN when there is no room, -EPIPE when the daemon is gone.
 */
int channel_send(struct client_channel *channel, const Gpuarb__Request *request, int fd,
                 struct reason *why);

/* The reply lasts until the next call. Any error but -ETIMEDOUT is the end of the channel. */
int channel_receive(struct client_channel *channel, const struct wait_limits *limits,
                    Gpuarb__Reply **reply, struct reason *why);

/* The receiver asks that the next reply make the socket readable. False if one is there already. */
bool channel_arm(struct client_channel *channel);
