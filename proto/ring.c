/*
 * Positions and flags are sequentially consistent. One side stores its flag and then loads the
 * position; the other stores the position and then loads the flag. At least one of them sees the
 * other's store, so no wake-up is lost. The position's store also publishes the bytes before it.
 */
#include "proto/ring.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memfd.h"
#include "proto/limits.h"

#define PAIR_BYTES (2 * sizeof(struct ring_shared))

static int map_pair(struct ring_pair *pair, int fd, bool creator, struct reason *why)
{
    struct ring_shared *rings;
    void *memory;
    int r = memfd_map(fd, PAIR_BYTES, &memory, why);

    if (r < 0)
        return r;
    rings = memory;
    *pair = (struct ring_pair){
        .in.shared = &rings[creator],
        .out.shared = &rings[!creator],
        .memory = memory,
    };
    return 0;
}

int ring_pair_create(struct ring_pair *pair, struct reason *why)
{
    int fd = memfd_of_size("gpuarb-rings", PAIR_BYTES, why), r;

    if (fd < 0)
        return fd;
    r = map_pair(pair, fd, true, why);
    if (r < 0) {
        close(fd);
        return r;
    }
    ring_pair_populate(pair);
    return fd;
}

int ring_pair_attach(struct ring_pair *pair, int fd, struct reason *why)
{
    uint64_t size;
    int r = memfd_check(fd, 0, &size, why);

    if (r < 0)
        return r;
    if (size != PAIR_BYTES)
        return fail(why, -EINVAL, "the rings take %zu bytes, not %ju", PAIR_BYTES, (uintmax_t)size);
    return map_pair(pair, fd, false, why);
}

/* Kernels before 5.14 reject this advice, and then fault the pages in on first use. */
void ring_pair_populate(const struct ring_pair *pair)
{
    madvise(pair->memory, PAIR_BYTES, MADV_POPULATE_WRITE);
}

/*
 * Populates only the first pages of each ring, by write faults. A write fault maps one page,
 * whereas a read fault would map sixteen if the peer has populated them.
 */
void ring_pair_populate_heads(const struct ring_pair *pair)
{
    size_t page = (size_t)getpagesize();

    for (size_t at = 0; at < PAIR_BYTES; at += sizeof(struct ring_shared))
        madvise((char *)pair->memory + at / page * page, 2 * page, MADV_POPULATE_WRITE);
}

void ring_pair_close(struct ring_pair *pair)
{
    if (pair->memory)
        munmap(pair->memory, PAIR_BYTES);
    *pair = (struct ring_pair){ 0 };
}

static uint32_t record_bytes(size_t packet_size)
{
    return (uint32_t)round_up(sizeof(uint32_t) + packet_size, 8);
}

static void copy_in(struct ring *ring, uint32_t position, const void *from, size_t size)
{
    size_t at = position % RING_BYTES, first = MIN(size, RING_BYTES - at);

    memcpy(ring->shared->data + at, from, first);
    memcpy(ring->shared->data, (const char *)from + first, size - first);
}

static void copy_out(const struct ring *ring, uint32_t position, void *to, size_t size)
{
    size_t at = position % RING_BYTES, first = MIN(size, RING_BYTES - at);

    memcpy(to, ring->shared->data + at, first);
    memcpy((char *)to + first, ring->shared->data, size - first);
}

static int find_room(struct ring *ring, size_t size)
{
    uint32_t most_unread = RING_BYTES - record_bytes(size), read;

    if (ring->position - ring->peer_position <= most_unread)
        return 0;
    read = atomic_load(&ring->shared->read);
    if (ring->position - read > RING_BYTES)
        return -EPROTO;
    ring->peer_position = read;
    return ring->position - read <= most_unread ? 0 : -EAGAIN;
}

int ring_write(struct ring *ring, const void *packet, size_t size)
{
    uint32_t header = (uint32_t)size;
    int r = find_room(ring, size);

    if (r < 0)
        return r;
    copy_in(ring, ring->position, &header, sizeof(header));
    copy_in(ring, ring->position + sizeof(header), packet, size);
    ring->position += record_bytes(size);
    atomic_store(&ring->shared->written, ring->position);
    return 0;
}

ssize_t ring_read(struct ring *ring, void *buffer)
{
    uint32_t unread = ring_written(ring) - ring->position, size;

    if (unread == 0)
        return -EAGAIN;
    copy_out(ring, ring->position, &size, sizeof(size));
    if (unread > RING_BYTES || size == 0 || size > PACKET_MAX || record_bytes(size) > unread)
        return -EPROTO;
    copy_out(ring, ring->position + sizeof(size), buffer, size);
    ring->position += record_bytes(size);
    atomic_store(&ring->shared->read, ring->position);
    return size;
}

uint32_t ring_written(const struct ring *ring)
{
    return atomic_load(&ring->shared->written);
}

bool ring_readable(const struct ring *ring)
{
    return ring_written(ring) != ring->position;
}

static bool take_flag(atomic_uint *flag)
{
    return atomic_load(flag) && atomic_exchange(flag, 0);
}

bool ring_reader_sleep(struct ring *ring)
{
    atomic_store(&ring->shared->reader_asleep, 1);
    if (!ring_readable(ring))
        return true;
    ring_reader_wake(ring);
    return false;
}

bool ring_writer_sleep(struct ring *ring, size_t size)
{
    atomic_store(&ring->shared->writer_asleep, 1);
    if (find_room(ring, size) == -EAGAIN)
        return true;
    take_flag(&ring->shared->writer_asleep);
    return false;
}

bool ring_take_sleeping_reader(struct ring *ring)
{
    return take_flag(&ring->shared->reader_asleep);
}

bool ring_take_sleeping_writer(struct ring *ring)
{
    return take_flag(&ring->shared->writer_asleep);
}

void ring_reader_wake(struct ring *ring)
{
    take_flag(&ring->shared->reader_asleep);
}
