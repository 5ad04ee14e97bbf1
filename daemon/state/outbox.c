#include "daemon/state/outbox.h"

#include <stdlib.h>

#include "proto/packet.h"

struct parcel {
    struct list in_outbox;
    size_t size;
    bool by_ring;
    _Alignas(16) char data[];
};

void outbox_init(struct outbox *outbox)
{
    list_init(&outbox->parcels);
    outbox->bytes = 0;
}

static void discard_first(struct outbox *outbox)
{
    struct parcel *parcel = list_pop(&outbox->parcels, struct parcel, in_outbox);

    outbox->bytes -= sizeof(*parcel) + parcel->size;
    free(parcel);
}

void outbox_clear(struct outbox *outbox)
{
    while (!list_empty(&outbox->parcels))
        discard_first(outbox);
}

void *outbox_add(struct outbox *outbox, size_t size, bool by_ring)
{
    struct parcel *parcel = malloc(sizeof(*parcel) + size);

    if (!parcel)
        return NULL;
    *parcel = (struct parcel){ .size = size, .by_ring = by_ring };
    list_append(&outbox->parcels, &parcel->in_outbox);
    outbox->bytes += sizeof(*parcel) + size;
    return parcel->data;
}

int outbox_flush(struct outbox *outbox, int socket, struct ring *ring)
{
    const struct parcel *parcel;

    while ((parcel = list_first(&outbox->parcels, struct parcel, in_outbox))) {
        int r = parcel->by_ring ? ring_write(ring, parcel->data, parcel->size)
                                : packet_send(socket, parcel->data, parcel->size, -1);

        if (r == -EAGAIN && !parcel->by_ring)
            return SOCKET_FULL;
        if (r == -EAGAIN && ring_writer_sleep(ring, parcel->size))
            return RING_FULL;
        if (r == -EAGAIN) /* room came just then, unless the peer is playing with the ring */
            r = ring_write(ring, parcel->data, parcel->size);
        if (r < 0)
            return r;
        discard_first(outbox);
    }
    return FLUSHED;
}
