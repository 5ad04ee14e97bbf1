#include "tests/fuzz/script.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "proto/varint.h"

enum {
    HEADER_MAX = 2 * VARINT_BYTES_MAX, /* a key, and a length or a number */
};

char *script_word(struct script *script)
{
    char *word = script->rest + strspn(script->rest, " ");

    script->rest = strchrnul(word, ' ');
    if (*script->rest)
        *script->rest++ = '\0';
    return word;
}

uint64_t script_number(struct script *script)
{
    const char *word = script_word(script);

    if (*word == '$')
        return script->handles[strtoull(word + 1, NULL, 10) % SCRIPT_HANDLES];
    if (strncmp(word, "now", 3) == 0)
        return (uint64_t)clock_now() + strtoull(word + 3, NULL, 0);
    return strtoull(word, NULL, 0);
}

static size_t encode_scalar(struct script *script, unsigned id, ProtobufCType type, uint8_t *to)
{
    uint64_t value = script_number(script);
    uint8_t *end;

    if (type == PROTOBUF_C_TYPE_FIXED64 || type == PROTOBUF_C_TYPE_SFIXED64)
        end = mempcpy(put_varint(to, id << 3 | WIRE_FIXED64), &value, sizeof(value));
    else if (type == PROTOBUF_C_TYPE_SINT32)
        end = put_field(to, id, WIRE_VARINT, (uint32_t)(value << 1 ^ -(value >> 63)));
    else
        end = put_field(to, id, WIRE_VARINT, value);
    return (size_t)(end - to);
}

static size_t encode_text(struct script *script, ProtobufCType type, uint8_t *to, size_t capacity)
{
    char *word = script_word(script), *colon;
    size_t size = strtoull(word, &colon, 0);
    uint64_t value = *colon ? strtoull(colon + 1, NULL, 0) : 0;

    if (type == PROTOBUF_C_TYPE_STRING) {
        const char *text = *word == '$'
                               ? script->tokens->texts[strtoull(word + 1, NULL, 10) % SCRIPT_TOKENS]
                               : word;

        size = strnlen(text, capacity);
        memcpy(to, text, size);
        return size;
    }
    size = MIN(size, capacity);
    memset(to, 0, size);
    memcpy(to, &value, MIN(size, sizeof(value)));
    return size;
}

/* NOLINTBEGIN(misc-no-recursion): no message contains itself. */
static size_t encode_field(struct script *script, const ProtobufCFieldDescriptor *field,
                           uint8_t *to, size_t capacity)
{
    uint8_t *body = to + HEADER_MAX, *end;
    size_t size;

    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        size = script_encode(script, field->descriptor, body, capacity - HEADER_MAX);
    else if (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES)
        size = encode_text(script, field->type, body, capacity - HEADER_MAX);
    else
        return encode_scalar(script, field->id, field->type, to);
    end = put_field(to, field->id, WIRE_BYTES, size);
    memmove(end, body, size);
    return (size_t)(end - to) + size;
}

size_t script_encode(struct script *script, const ProtobufCMessageDescriptor *type, uint8_t *to,
                     size_t capacity)
{
    size_t size = 0;

    for (char *name;
         size + HEADER_MAX <= capacity && *(name = script_word(script)) && *name != '}';) {
        char *times = strchrnul(name, '*');
        uint64_t count = *times ? strtoull(times + 1, NULL, 0) : 1;
        const ProtobufCFieldDescriptor *field;
        size_t first = size, length = 0;

        *times = '\0';
        field = protobuf_c_message_descriptor_get_field_by_name(type, name);
        if (field)
            length = encode_field(script, field, to + size, capacity - size);
        else if (*name >= '0' && *name <= '9')
            length = encode_scalar(script, (unsigned)strtoul(name, NULL, 10) % 1000,
                                   PROTOBUF_C_TYPE_UINT64, to + size);
        for (size += length; length && count > 1 && size + length <= capacity;
             count--, size += length)
            memcpy(to + size, to + first, length);
    }
    return size;
}
/* NOLINTEND(misc-no-recursion) */
