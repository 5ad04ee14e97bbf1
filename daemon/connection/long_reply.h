/*
 * A reply whose body is encoded part by part, over several turns of the event loop. Protobuf merges
 * messages that follow each other, so each part is simply a message of the body's type.
 */
#pragma once

#include "daemon/connection/transport.h"

struct long_reply {
    ProtobufCBuffer buffer;
    struct client *client;
    size_t size;
    struct outbox fragments; /* the full ones, which count against the tenant's job_memory */
    int error;
    struct reason why;
    size_t filled;
    uint8_t rest[FRAGMENT_BYTES]; /* the bytes that follow those fragments */
};

/* Takes a reference to the client. */
void long_reply_begin(struct long_reply *reply, struct client *client);

/* A failure is kept in reply->error, and the client is told at the end. */
void long_reply_add(struct long_reply *reply, const ProtobufCMessage *part);

/* Sends the reply or its error, and releases what long_reply_begin() took. */
void long_reply_end(struct long_reply *reply, uint64_t tag, Gpuarb__Reply__BodyCase body);
