/*
 * Builds messages for the kubelet in an arena. Out of memory, these functions end the program: no
 * pod depends on the plugin, and the next plugin learns everything from the daemon.
 */
#pragma once

#include "client/kubernetes/kubelet.pb-c.h"
#include "proto/wire.h"

/* `type` is the prefix of the message's generated functions, such as kubelet__slot. */
#define NEW_MESSAGE(arena, type) message_new(arena, &type##__descriptor)

/* Appends a new message to a repeated field, which nothing else may have filled, and returns it. */
#define ADD_MESSAGE(arena, parent, field, type)                                                    \
    ((parent)->field = message_make_room(arena, (void *)(parent)->field, (parent)->n_##field),     \
     (parent)->field[(parent)->n_##field++] = NEW_MESSAGE(arena, type))

void *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type);
void *message_make_room(struct arena *arena, void *pointers, size_t count);
PRINTF_LIKE(2, 3) char *message_text(struct arena *arena, const char *format, ...);
