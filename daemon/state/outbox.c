#include "daemon/state/outbox.h"

#include <stdlib.h>

#include "proto/packet.h"

struct outbox_packet {
    struct list in_outbox;
    size_t size;
    bool by_ring;
    _Alignas(16) char data[];
};

void outbox_init(struct outbox *outbox)
{
    list_init(&outbox->packets);
    outbox->bytes = 0;
}

static void discard_first(struct outbox *outbox)
{
    struct outbox_packet *packet = list_pop(&outbox->packets, struct outbox_packet, in_outbox);

    outbox->bytes -= sizeof(*packet) + packet->size;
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
        int r = packet->by_ring ? ring_write(ring, packet->data, packet->size)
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
