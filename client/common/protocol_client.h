/* A connection to gpuarbd for a process that has no protobuf library. It needs only libc. */
#pragma once

#include "base/reason.h"
#include "client/common/varint.h"
#include "proto/limits.h"

/* A number, or as many bytes. A field that is absent or malformed is zero and NULL. */
struct wire_field {
    uint64_t value;
    const uint8_t *bytes;
};

struct protocol_client {
    int socket;
    int64_t until;           /* when to give up on an answer */
    int64_t clock_offset_ns; /* the daemon's clock less ours */
    struct wire_field answer;
    uint8_t packet[PACKET_MAX]; /* a request is built here, and its reply replaces it */
};

/*
 * Connects, as socket_connect() does, and says Hello. The caller must in the end close the socket
 * and free() the client.
 */
int plain_connect(const char *path, int64_t until, struct protocol_client **connected,
                  struct reason *why);

/* Sends the packet up to end, and takes the reply as plain_receive() does. fd is -1 for none. */
int plain_ask(struct protocol_client *client, const uint8_t *end, int fd, unsigned expected,
              struct reason *why);

/*
 * Takes a reply that has arrived, and makes its field of the expected number the answer. For an
 * Error it returns that error; and -EPIPE if there is no reply, or the daemon has gone.
 */
int plain_receive(struct protocol_client *client, unsigned expected, struct reason *why);

uint64_t wire_find_number(struct wire_field message, unsigned number);
void wire_find_text(struct wire_field message, unsigned number, struct reason *text);
