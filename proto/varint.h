/* Writes protobuf's wire format by hand, where protobuf-c cannot be linked or cannot do it. */
#pragma once

#include <stdint.h>
#include <string.h>

enum {
    VARINT_BYTES_MAX = 10,

    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

/* Each of these functions returns the end of what it wrote. */
static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* For WIRE_BYTES, the value is a length, and the caller must write that many bytes next. */
static inline uint8_t *put_field(uint8_t *at, unsigned number, unsigned type, uint64_t value)
{
    return put_varint(put_varint(at, number << 3 | type), value);
}

static inline uint8_t *put_bytes(uint8_t *at, unsigned number, const void *bytes, size_t size)
{
    return mempcpy(put_field(at, number, WIRE_BYTES, size), bytes, size);
}
