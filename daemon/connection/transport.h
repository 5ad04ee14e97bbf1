/*
 * Receives a client's requests and sends its replies, by socket or by ring. Each tenant gets a
 * little time in each turn of the event loop, which its clients use in rotation. A client that
 * leaves many replies unread is backlogged: the daemon stops reading its requests, and charges its
 * tenant for the replies. Nothing here blocks or sends a descriptor.
 */
#pragma once

#include "daemon/connection/client.h"

#define FRAGMENT_BYTES (PACKET_MAX - KIB)

/* What the handler of a request is given. daemon/request.c decodes requests and picks handlers. */
struct request {
    struct client *client;
    const Gpuarb__Request *message;
    uint64_t tag;
    int fd; /* closed after the handler returns, unless the handler takes it and stores -1 */
    struct reason why;

    /*
     * If may_take_steps is set, the handler may do part of its work, store a reference to the
     * object that it is making, and return REQUEST_UNFINISHED. It is then called again, unless the
     * client is dropped.
     */
    bool may_take_steps;
    struct object *unfinished;
};

enum {
    REQUEST_UNFINISHED = 1
};

/*
 * A handler returns 0 if it has replied or will reply later. Otherwise it returns a negative errno
 * and sets why, and its caller sends the refusal.
 */
typedef int request_handler(struct request *request);

/* Gives a pointer to a temporary Reply. The last argument sets the body, as in `.done = &empty`. */
#define REPLY(request_tag, kind, body)                                                             \
    (&(const Gpuarb__Reply){ PROTOBUF_C_MESSAGE_INIT(&gpuarb__reply__descriptor),                  \
                             .tag = (request_tag), .body_case = GPUARB__REPLY__BODY_##kind,        \
                             body })

/* Queues a reply of any size. These functions ignore a dropped client, and never drop a client. */
void client_send(struct client *client, const Gpuarb__Reply *reply);
void client_send_error(struct client *client, uint64_t tag, int error, const struct reason *why);
void client_send_done(struct client *client, uint64_t tag);

/*
 * Like client_send(), but a client that polls its ring has the reply before the rest of this turn's
 * work is done. Use it only for a reply that promises nothing about that work.
 */
void client_send_at_once(struct client *client, const Gpuarb__Reply *reply);

/*
 * These two are for long_reply.c. The first returns false when out of memory. The second takes the
 * packets, unless the client is sent no replies.
 */
bool client_add_fragment(const struct client *client, struct outbox *outbox, uint8_t *data,
                         size_t size, bool last);
void client_send_packets(struct client *client, struct outbox *packets);

/* Makes the reason safe to send, in place. The message points into the reason. */
Gpuarb__Error client_describe_error(int error, struct reason *why);

bool client_is_backlogged(const struct client *client);

/* The daemon reads no requests from a client until each of its pauses has been ended. */
void client_pause(struct client *client, bool paused);

/* Closes the socket. With an error, this first tries to send the reason. */
void client_reject(int socket, int error, const struct reason *why);
void client_watch_socket(struct client *client);
void client_note_hang_up(struct client *client); /* the peer has closed its socket, or exited */

/* The event loop calls these. */
void clients_poll(struct daemon *daemon);
bool clients_flush(struct daemon *daemon, int64_t *wake_ns); /* true if a client was dropped */
bool clients_sleep(struct daemon *daemon);                   /* false if a ring has work */
