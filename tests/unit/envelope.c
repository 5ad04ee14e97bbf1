#include "proto/envelope.h"

#include "proto/varint.h"
#include "tests/test.h"

/* Decodes a message with this body, and checks that its envelope packs to the same bytes. */
static void check_body(const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes,
                       size_t size)
{
    ProtobufCMessage *message = protobuf_c_message_unpack(descriptor, NULL, size, bytes);
    struct envelope envelope;
    uint8_t packed[32];

    assert_non_null(message);
    assert_int_equal(protobuf_c_message_get_packed_size(envelope_of(message, &envelope)), size);
    assert_int_equal(protobuf_c_message_pack(&envelope.base, packed), size);
    assert_memory_equal(packed, bytes, size);
    protobuf_c_message_free_unpacked(message, NULL);
}

/* This also fails if the message gains a field outside its oneof, which an envelope would lose. */
static void check_every_body(const ProtobufCMessageDescriptor *descriptor)
{
    uint8_t bytes[32], *after_tag = put_field(bytes, 1, WIRE_VARINT, 300);

    check_body(descriptor, bytes, (size_t)(after_tag - bytes));
    for (unsigned i = 1; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *body = &descriptor->fields[i];
        uint8_t *end = body->type == PROTOBUF_C_TYPE_UINT64
                           ? put_field(after_tag, body->id, WIRE_VARINT, 7)
                           : put_field(after_tag, body->id, WIRE_BYTES, 0);

        assert_true(body->flags & PROTOBUF_C_FIELD_FLAG_ONEOF);
        assert_int_equal(body->quantifier_offset, descriptor->fields[1].quantifier_offset);
        check_body(descriptor, bytes, (size_t)(end - bytes));
    }
}

TEST(an_envelope_packs_like_the_whole_message)
{
    check_every_body(&gpuarb__request__descriptor);
    check_every_body(&gpuarb__reply__descriptor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_envelope_packs_like_the_whole_message),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
