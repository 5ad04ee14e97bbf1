/* Decodes untrusted protobuf messages, in bounded memory and without a malloc for small ones. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/reason.h"

enum {
    ARENA_MAX = 64 << 20,
};

/* Memory that is handed out in pieces and taken back all at once. A zeroed struct is empty. */
struct arena {
    struct arena_block *newest;
    size_t bytes; /* in all of its blocks */
    bool ran_out; /* the system refused its last block */
};

/* Zeroed and aligned for any type. NULL when out of memory, or past ARENA_MAX in all. */
void *arena_alloc(struct arena *arena, size_t size);

/* Frees all allocations. One small block is kept for the next use. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);

/*
 * The message is allocated in the arena and does not point into data. Returns NULL if the message
 * is malformed or exceeds ARENA_MAX, or if memory ran out, which sets arena->ran_out.
 */
ProtobufCMessage *wire_decode(const ProtobufCMessageDescriptor *descriptor, struct arena *arena,
                              const void *data, size_t size);

/* -ENOTSUP if the message, or any within it, came with a field that this version does not know. */
int wire_refuse_unknown(const ProtobufCMessage *message, struct reason *why);
