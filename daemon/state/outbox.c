#include "daemon/state/outbox.h"

#include <stdlib.h>
#include <string.h>

#include "base/closer.h"
#include "proto/packet.h"

struct outbox_packet {
    struct list in_outbox;
    size_t size;
    bool by_ring;
    struct payload *payload; /* NULL unless `size` ends with payload_bytes that are still there */
    size_t payload_offset, payload_bytes;
    _Alignas(16) char data[];
};

void payload_unref(struct payload *payload)
{
    if (payload && --payload->refs == 0)
        free_later(payload);
}

void outbox_init(struct outbox *outbox)
{
    list_init(&outbox->packets);
    outbox->bytes = 0;
}

static void discard_first(struct outbox *outbox)
{
    struct outbox_packet *packet = list_pop(&outbox->packets, struct outbox_packet, in_outbox);

    outbox->bytes -= sizeof(*packet) + packet->size;
    payload_unref(packet->payload);
    free(packet);
}

void outbox_clear(struct outbox *outbox)
{
    while (!list_empty(&outbox->packets))
        discard_first(outbox);
}

void *outbox_add(struct outbox *outbox, size_t size, bool by_ring)
{
    struct outbox_packet *packet = malloc(sizeof(*packet) + size);

    if (!packet)
        return NULL;
    *packet = (struct outbox_packet){ .size = size, .by_ring = by_ring };
    list_append(&outbox->packets, &packet->in_outbox);
    outbox->bytes += sizeof(*packet) + size;
    return packet->data;
}

void *outbox_add_with_payload(struct outbox *outbox, size_t size, struct payload *payload,
                              size_t offset, size_t payload_bytes)
{
    struct outbox_packet *packet;

    if (!outbox_add(outbox, size, true))
        return NULL;
    packet = list_last(&outbox->packets, struct outbox_packet, in_outbox);
    packet->payload = payload;
    packet->payload_offset = offset;
    packet->payload_bytes = payload_bytes;
    packet->size += payload_bytes;
    outbox->bytes += payload_bytes;
    payload->refs++;
    return packet->data;
}

static int copy_payload_into_first(struct outbox *outbox)
{
    struct outbox_packet *first = list_first(&outbox->packets, struct outbox_packet, in_outbox);
    struct outbox_packet *whole = malloc(sizeof(*whole) + first->size);

    if (!whole)
        return -ENOMEM;
    *whole = (struct outbox_packet){ .size = first->size, .by_ring = first->by_ring };
    memcpy(mempcpy(whole->data, first->data, first->size - first->payload_bytes),
           first->payload->data + first->payload_offset, first->payload_bytes);
    discard_first(outbox);
    list_insert_before(outbox->packets.next, &whole->in_outbox);
    outbox->bytes += sizeof(*whole) + whole->size;
    return FLUSHED_ENOUGH;
}

void outbox_take(struct outbox *outbox, struct outbox *from)
{
    list_splice(&outbox->packets, &from->packets);
    outbox->bytes += from->bytes;
    from->bytes = 0;
}

int outbox_flush(struct outbox *outbox, int socket, struct ring *ring)
{
    const struct outbox_packet *packet;

    while ((packet = list_first(&outbox->packets, struct outbox_packet, in_outbox))) {
        int r;

        if (packet->payload)
            return copy_payload_into_first(outbox);
        r = packet->by_ring ? ring_write(ring, packet->data, packet->size)
                            : packet_send(socket, packet->data, packet->size, -1);
        if (r == -EAGAIN && !packet->by_ring)
            return SOCKET_FULL;
        if (r == -EAGAIN && ring_writer_sleep(ring, packet->size))
            return RING_FULL;
        if (r == -EAGAIN) /* room has just appeared, unless the peer corrupts the ring */
            r = ring_write(ring, packet->data, packet->size);
        if (r < 0)
            return r;
        discard_first(outbox);
    }
    return FLUSHED;
}
