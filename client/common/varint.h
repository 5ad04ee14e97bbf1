/* Protobuf's encoding by hand, for the few messages that a runner sends without the library. */
#pragma once

#include <stdint.h>

enum {
    VARINT_BYTES_MAX = 10,

    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

/* Each returns the end of what it wrote. */
static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* The value of a WIRE_BYTES field is the length of what must follow. */
static inline uint8_t *put_field(uint8_t *at, unsigned number, unsigned type, uint64_t value)
{
    return put_varint(put_varint(at, number << 3 | type), value);
}
