#include "client/kubernetes/message.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *allocate(struct arena *arena, size_t size)
{
    void *memory = arena_alloc(arena, size);

    if (!memory)
        errx(EXIT_FAILURE, "out of memory");
    return memory;
}

void *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = allocate(arena, type->sizeof_message);

    protobuf_c_message_init(type, message);
    return message;
}

/* The array doubles whenever its count reaches a power of two, so it needs no stored capacity. */
void *message_make_room(struct arena *arena, void *pointers, size_t count)
{
    if (count == 0)
        return allocate(arena, sizeof(void *));
    if (count & (count - 1))
        return pointers;
    return memcpy(allocate(arena, 2 * count * sizeof(void *)), pointers, count * sizeof(void *));
}

char *message_text(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    size_t size;
    char *text;

    va_start(arguments, format);
    size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    text = allocate(arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}
