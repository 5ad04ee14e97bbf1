/*
 * Decodes a packet as a request and as a reply. A message with no unknown fields must survive
 * encoding and decoding again.
 */
#include "proto/gpuarb.pb-c.h"
#include "proto/wire.h"
#include "tests/fuzz/fuzz.h"

static void decode(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size)
{
    struct arena arena = { 0 };
    struct reason why = { "" };
    const ProtobufCMessage *message = wire_decode(type, &arena, data, size);

    if (message && accepted(wire_refuse_unknown(message, &why), &why)) {
        uint8_t *packed = malloc(protobuf_c_message_get_packed_size(message) + 1);

        require(packed, "out of memory");
        require(wire_decode(type, &arena, packed, protobuf_c_message_pack(message, packed)),
                "a %s cannot be read back", type->name);
        free(packed);
    }
    arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    decode(&gpuarb__request__descriptor, data, size);
    decode(&gpuarb__reply__descriptor, data, size);
    return 0;
}
