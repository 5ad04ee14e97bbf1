/*
 * Reads MessagePack from untrusted bytes. An error is sticky: after the first, every read gives
 * nothing, so a caller checks `damaged` once at the end. No count exceeds the bytes that are left.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct msgpack {
    const uint8_t *at, *end;
    bool damaged; /* cut short, or not of the type that was asked for */
};

/* Points into the input, with no NUL after it. */
struct msgpack_text {
    const char *start;
    size_t length;
};

/* How many pairs or elements follow. */
size_t msgpack_map(struct msgpack *reader);
size_t msgpack_array(struct msgpack *reader);

uint32_t msgpack_uint32(struct msgpack *reader);
struct msgpack_text msgpack_text(struct msgpack *reader);

/* Passes over one value of any type and depth. */
void msgpack_skip(struct msgpack *reader);

bool msgpack_text_is(struct msgpack_text text, const char *string);
