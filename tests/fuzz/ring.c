/*
 * One side uses a ring correctly, while the input acts as a peer that corrupts the shared memory.
 */
#include "proto/ring.h"
#include "proto/limits.h"
#include "tests/fuzz/fuzz.h"

struct move {
    uint32_t kind, value;
};

static void play(struct ring *reader, struct ring *writer, struct move move)
{
    static char packet[PACKET_MAX];
    struct ring_shared *shared = reader->shared;
    size_t size = 1 + move.value % PACKET_MAX;
    ssize_t r = 0;

    switch (move.kind % 8) {
    case 0:
        r = ring_write(writer, packet, size);
        break;
    case 1:
        r = ring_read(reader, packet);
        break;
    case 2:
        shared->written = reader->position + move.value;
        break;
    case 3:
        shared->read = writer->position - move.value;
        break;
    case 4:
        memcpy(shared->data + reader->position % RING_BYTES, &move.value, sizeof(move.value));
        break;
    case 5:
        shared->reader_asleep = shared->writer_asleep = move.value;
        break;
    case 6:
        ring_reader_sleep(reader);
        ring_take_sleeping_writer(reader);
        break;
    default:
        ring_writer_sleep(writer, size);
        ring_take_sleeping_reader(writer);
    }
    require(r == -EAGAIN || r == -EPROTO || (r >= 0 && r <= PACKET_MAX), "it gave %zd", r);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The ring is not in a memfd, so that the sanitizer knows its bounds. */
    static struct ring_shared shared;
    uint32_t start = -(uint32_t)(size % 4 * PACKET_MAX / 2); /* near where positions wrap */
    struct ring reader = { &shared, start, start }, writer = reader;
    struct move move;

    memset(&shared, 0, sizeof(shared));
    shared.written = shared.read = start;
    for (size_t at = 0; at + sizeof(move) <= size; at += sizeof(move)) {
        memcpy(&move, data + at, sizeof(move));
        play(&reader, &writer, move);
    }
    return 0;
}
