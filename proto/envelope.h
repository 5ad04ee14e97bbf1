/*
 * A Request or a Reply is a tag and one body, out of dozens of kinds. protobuf-c visits every field
 * of a message whenever it measures or packs it, so each kind of body would slow every job. An
 * envelope is a copy of such a message whose descriptor lists only the two fields in use.
 */
#pragma once

#include "proto/gpuarb.pb-c.h"

struct envelope {
    union {
        ProtobufCMessage base;
        Gpuarb__Request request;
        Gpuarb__Reply reply;
    };
    ProtobufCMessageDescriptor descriptor;
    ProtobufCFieldDescriptor fields[2];
};

/*
 * `message` is the base of a Request or a Reply. The result lies in *envelope and points to the
 * same body. It can be measured, packed and walked, but its fields cannot be looked up.
 */
const ProtobufCMessage *envelope_of(const ProtobufCMessage *message, struct envelope *envelope);
