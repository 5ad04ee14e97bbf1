/*
 * How a client's packets get in and out. Each tenant gets a little time in each turn of the loop,
 * which its clients take in rotation. One that leaves its replies unread is not read at all, and
 * its tenant is charged for them. Nothing here blocks or sends a descriptor.
 */
#pragma once

#include "daemon/connection/client.h"
#include "proto/gpuarb.pb-c.h"

/* Gives a pointer to a temporary Reply. The last argument sets the body, as in `.done = &empty`. */
#define REPLY(request_tag, kind, body)                                                             \
    (&(const Gpuarb__Reply){ PROTOBUF_C_MESSAGE_INIT(&gpuarb__reply__descriptor),                  \
                             .tag = (request_tag), .body_case = GPUARB__REPLY__BODY_##kind,        \
                             body })

/* Queues a reply of any size. Does nothing to a dropped client, and never drops one. */
void client_send(struct client *client, const Gpuarb__Reply *reply);
void client_send_error(struct client *client, uint64_t tag, int error, const struct reason *why);
void client_send_done(struct client *client, uint64_t tag);

/* Makes the reason safe to send, in place. The message points into the reason. */
Gpuarb__Error client_describe_error(int error, struct reason *why);

bool client_is_backlogged(const struct client *client);

/* No more of its requests are read while it is paused. */
void client_pause(struct client *client, bool paused);

void client_send_final_error(int socket, int error, const struct reason *why);
void client_watch_socket(struct client *client);

/* For the loop. */
void clients_poll(struct daemon *daemon);
bool clients_flush(struct daemon *daemon, int64_t *wake_ns); /* true if it dropped one */
bool clients_sleep(struct daemon *daemon);                   /* false if a ring has work */
