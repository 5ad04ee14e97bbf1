#include "daemon/connection/long_reply.h"

#include <string.h>

#include "proto/varint.h"

enum {
    TAG_FIELD = 1 /* of a Reply */
};

/* A reply of one packet is sent even over the quota, since a status shows who has used it up. */
static void seal_fragment(struct long_reply *reply)
{
    struct tenant *tenant = reply->client->tenant;
    size_t before = reply->fragments.bytes;

    if (!reply->error)
        reply->error = quota_check(tenant, QUOTA_JOB_MEMORY, reply->filled, &reply->why);
    if (!reply->error &&
        !client_add_fragment(reply->client, &reply->fragments, reply->rest, reply->filled, false))
        reply->error = fail_no_memory(&reply->why);
    quota_charge(tenant, QUOTA_JOB_MEMORY, reply->fragments.bytes - before);
    reply->filled = 0;
}

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *data)
{
    struct long_reply *reply = container_of(buffer, struct long_reply, buffer);

    reply->size += size;
    while (size) {
        size_t taken = MIN(size, sizeof(reply->rest) - reply->filled);

        memcpy(reply->rest + reply->filled, data, taken);
        reply->filled += taken;
        data += taken;
        size -= taken;
        if (size)
            seal_fragment(reply);
    }
}

void long_reply_begin(struct long_reply *reply, struct client *client)
{
    reply->buffer.append = append;
    reply->client = client_ref(client);
    reply->size = reply->filled = 0;
    reply->error = 0;
    outbox_init(&reply->fragments);
}

void long_reply_add(struct long_reply *reply, const ProtobufCMessage *part)
{
    protobuf_c_message_pack_to_buffer(part, &reply->buffer);
}

static bool add_as_one_packet(struct long_reply *reply, struct outbox *packets, uint8_t *head,
                              size_t head_size)
{
    void *packet = outbox_add(packets, head_size + reply->filled, reply->client->rings.memory);

    if (packet)
        memcpy(mempcpy(packet, head, head_size), reply->rest, reply->filled);
    return packet;
}

static bool add_as_fragments(struct long_reply *reply, struct outbox *packets, uint8_t *head,
                             size_t head_size)
{
    if (!client_add_fragment(reply->client, packets, head, head_size, false))
        return false;
    outbox_take(packets, &reply->fragments);
    return client_add_fragment(reply->client, packets, reply->rest, reply->filled, true);
}

/* The reply's head has the length of its body, and so can be written only now. */
static int send_whole(struct long_reply *reply, uint64_t tag, Gpuarb__Reply__BodyCase body)
{
    uint8_t head[4 * VARINT_BYTES_MAX];
    uint8_t *end =
        put_field(put_field(head, TAG_FIELD, WIRE_VARINT, tag), body, WIRE_BYTES, reply->size);
    struct outbox packets;
    bool added;

    outbox_init(&packets);
    added = (reply->fragments.bytes ? add_as_fragments : add_as_one_packet)(reply, &packets, head,
                                                                            (size_t)(end - head));
    if (added)
        client_send_packets(reply->client, &packets);
    outbox_clear(&packets);
    return added ? 0 : fail_no_memory(&reply->why);
}

void long_reply_end(struct long_reply *reply, uint64_t tag, Gpuarb__Reply__BodyCase body)
{
    struct client *client = reply->client;

    quota_refund(client->tenant, QUOTA_JOB_MEMORY, reply->fragments.bytes);
    if (!reply->error)
        reply->error = send_whole(reply, tag, body);
    if (reply->error)
        client_send_error(client, tag, reply->error, &reply->why);
    outbox_clear(&reply->fragments);
    client_unref(client);
}
