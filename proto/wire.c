#include "proto/wire.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) ((void)0)
#endif

enum {
    KEPT_BLOCK_BYTES = 8 << 10,
    LARGE_BLOCK_BYTES = 1 << 20,
};

struct arena_block {
    struct arena_block *older;
    size_t size, used;
    alignas(max_align_t) char data[];
};

static struct arena_block *add_block(struct arena *arena, size_t needed)
{
    size_t size = MAX(needed, CLAMP(arena->bytes, KEPT_BLOCK_BYTES, LARGE_BLOCK_BYTES));
    struct arena_block *block;

    if (size > ARENA_MAX - arena->bytes)
        return NULL;
    block = malloc(sizeof(*block) + size);
    arena->ran_out = !block;
    if (!block)
        return NULL;
    *block = (struct arena_block){ .older = arena->newest, .size = size };
    ASAN_POISON_MEMORY_REGION(block->data, size);
    arena->newest = block;
    arena->bytes += size;
    return block;
}

static void drop_block(struct arena *arena)
{
    struct arena_block *block = arena->newest;

    arena->newest = block->older;
    arena->bytes -= block->size;
    free(block);
}

static void *take(void *context, size_t size)
{
    struct arena *arena = context;
    struct arena_block *block = arena->newest;
    size_t padded;
    void *memory;

    if (size > ARENA_MAX)
        return NULL;
    padded = round_up(size, alignof(max_align_t));
    if (!block || padded > block->size - block->used)
        block = add_block(arena, padded);
    if (!block)
        return NULL;
    memory = block->data + block->used;
    block->used += padded;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    void *memory = take(arena, size);

    return memory ? memset(memory, 0, size) : NULL;
}

void arena_reset(struct arena *arena)
{
    while (arena->bytes > KEPT_BLOCK_BYTES)
        drop_block(arena);
    if (arena->newest) {
        ASAN_POISON_MEMORY_REGION(arena->newest->data, arena->newest->used);
        arena->newest->used = 0;
    }
}

void arena_free(struct arena *arena)
{
    while (arena->newest)
        drop_block(arena);
}

static void leave_for_reset(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

ProtobufCMessage *wire_decode(const ProtobufCMessageDescriptor *descriptor, struct arena *arena,
                              const void *data, size_t size)
{
    ProtobufCAllocator allocator = { take, leave_for_reset, arena };

    arena->ran_out = false;
    return protobuf_c_message_unpack(descriptor, &allocator, size, data);
}

/* Points *children at the messages in a field, and returns how many there are. */
static size_t children_in(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                          ProtobufCMessage *const **children)
{
    const void *member = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;

    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return 0;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(const uint32_t *)quantifier != field->id)
        return 0;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        *children = *(ProtobufCMessage * *const *)member;
        return *(const size_t *)quantifier;
    }
    *children = member;
    return **children != NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded, since the schema has no cycles. */
int wire_refuse_unknown(const ProtobufCMessage *message, struct reason *why)
{
    const ProtobufCMessageDescriptor *descriptor = message->descriptor;

    if (message->n_unknown_fields)
        return fail(why, -ENOTSUP, "%s has field %u, which gpuarb %s does not know",
                    descriptor->short_name, message->unknown_fields[0].tag, GPUARB_VERSION);
    for (unsigned f = 0; f < descriptor->n_fields; f++) {
        ProtobufCMessage *const *children = NULL;
        size_t count = children_in(message, &descriptor->fields[f], &children);

        for (size_t i = 0; i < count; i++) {
            int r = wire_refuse_unknown(children[i], why);

            if (r < 0)
                return r;
        }
    }
    return 0;
}
