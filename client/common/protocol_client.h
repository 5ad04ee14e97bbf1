/*
 * The client's side of the socket protocol: connecting, the Hello exchange, and one blocking
 * request at a time. The gate, gpuarbctl and the library's handshake all use it. Because the gate
 * may link nothing but libc, this file encodes and decodes the outer Request and Reply by hand.
 * Callers that have protobuf-c use it for the message inside.
 */
#pragma once

#include <stdbool.h>

#include "base/reason.h"
#include "proto/limits.h"
#include "proto/varint.h"

/* A protobuf field: a number, or `value` bytes. An absent or malformed field is zero and NULL. */
struct wire_field {
    uint64_t value;
    const uint8_t *bytes;
};

/* The parts received so far of a reply that is larger than a packet. Starts zeroed. */
struct reply_fragments {
    uint8_t *bytes;
    size_t size;
};

enum {
    PROTOCOL_BODY_MAX =
        PACKET_MAX - 4 * VARINT_BYTES_MAX, /* leaves room for the Request's fields */
};

/* Starts zeroed, except for `until`. It is too large for the stack of another program's thread. */
struct protocol_client {
    int socket;
    uint32_t socket_identity; /* see socket_guard.h; protocol_connect() sets it */
    int64_t until;            /* when to stop waiting for a reply */
    int64_t clock_offset_ns;  /* the daemon's clock minus ours */
    uint64_t last_tag;

    /* The last reply. */
    struct wire_field answer; /* the message in its body */
    bool refused;             /* it was an Error */
    bool disconnected;        /* it was the Error with which the daemon closes a connection */

    struct packet_fds *fds; /* where a reply's descriptors go; NULL discards them */
    struct reply_fragments fragments;
    uint8_t packet[PACKET_MAX]; /* the caller builds a request's body here; the reply replaces it */
};

/* Calls socket_connect() and protocol_hello(). On success, protocol_close() must follow. */
int protocol_connect(struct protocol_client *client, const char *path, struct reason *why);
void protocol_close(struct protocol_client *client);

struct greeting {
    const char *name, *context; /* either may be NULL */
    bool isolated;
};

/*
 * Sends Hello on client->socket, checks the daemon's version and sets clock_offset_ns. The answer
 * is the Welcome.
 */
int protocol_hello(struct protocol_client *client, const struct greeting *greeting,
                   struct reason *why);

/*
 * Sends a Request without waiting. Its body is the field `number`, and holds the bytes from
 * client->packet up to `end`, at most PROTOCOL_BODY_MAX. fd is a descriptor to attach, or -1.
 */
int protocol_send(struct protocol_client *client, uint64_t tag, unsigned number, const uint8_t *end,
                  int fd);

/*
 * Waits for a Reply whose body is the field `expected`, and makes that body the answer. Returns the
 * daemon's error if the reply is an Error, -ETIMEDOUT at client->until, or -EPIPE on a hang-up.
 */
int protocol_receive(struct protocol_client *client, unsigned expected, struct reason *why);

/* Calls protocol_send() with the next tag, and then protocol_receive(). */
int protocol_call(struct protocol_client *client, unsigned number, const uint8_t *end, int fd,
                  unsigned expected, struct reason *why);

/* Calls protocol_call() for a Done that comes with a descriptor, and returns that descriptor. */
int protocol_call_for_fd(struct protocol_client *client, unsigned number, const uint8_t *end,
                         struct reason *why);

/* Turns an Error's code into a negative errno value, whatever the daemon sent. */
int protocol_errno(uint64_t code);

/* Returns -EPROTO for an empty fragment or an absurdly large reply, or -ENOMEM. */
int reply_fragments_add(struct reply_fragments *fragments, const void *bytes, size_t size);
void reply_fragments_clear(struct reply_fragments *fragments);

uint64_t wire_find_number(struct wire_field message, unsigned number);
void wire_find_text(struct wire_field message, unsigned number, struct reason *text);
