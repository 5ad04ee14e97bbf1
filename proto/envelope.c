#include "proto/envelope.h"

#include <string.h>

const ProtobufCMessage *envelope_of(const ProtobufCMessage *message, struct envelope *envelope)
{
    const ProtobufCMessageDescriptor *whole = message->descriptor;
    const ProtobufCFieldDescriptor *tag = &whole->fields[0], *first_body = &whole->fields[1];
    const uint32_t *body_case =
        (const void *)((const char *)message + first_body->quantifier_offset);
    const ProtobufCFieldDescriptor *body =
        protobuf_c_message_descriptor_get_field(whole, *body_case);

    memcpy(envelope, message, whole->sizeof_message);
    envelope->base.descriptor = &envelope->descriptor;
    envelope->descriptor = *whole;
    envelope->descriptor.fields = envelope->fields;
    envelope->descriptor.n_fields = 2;
    envelope->fields[0] = *tag;
    envelope->fields[1] = body ? *body : *first_body;
    return &envelope->base;
}
