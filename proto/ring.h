/*
 * A pair of one-writer, one-reader packet rings in a memfd: a faster way for the same packets.
 *
 * The peer may write anything to the shared memory at any time. Each side keeps its own position
 * in private memory, checks the peer's, and copies a packet out before it looks at it; the worst
 * that a peer can cause is -EPROTO or a packet of its choosing.
 *
 * The rings wake nobody. A side about to sleep raises a flag; the other takes the flag down and
 * wakes it by whatever means they have agreed.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/reason.h"

enum {
    RING_BYTES = 128 << 10,
    RING_CACHE_LINE = 128, /* CPUs fetch lines in pairs */
};

/* Positions count bytes and wrap at 2^32. A record is a 32-bit size and a packet, padded to 8. */
struct ring_shared {
    alignas(RING_CACHE_LINE) atomic_uint written;
    alignas(RING_CACHE_LINE) atomic_uint read;
    alignas(RING_CACHE_LINE) atomic_uint reader_asleep;
    alignas(RING_CACHE_LINE) atomic_uint writer_asleep;
    alignas(RING_CACHE_LINE) uint8_t data[RING_BYTES];
};

struct ring {
    struct ring_shared *shared;
    uint32_t position;
    uint32_t peer_position; /* a writer's cached copy of `read`, to spare that cache line */
};

struct ring_pair {
    struct ring in, out;
    void *memory; /* NULL while there are no rings */
};

/* The memfd holds the creator's outgoing ring, then its incoming one. Returns the descriptor. */
int ring_pair_create(struct ring_pair *pair, struct reason *why);
int ring_pair_attach(struct ring_pair *pair, int fd, struct reason *why);

/*
 * Faults the pages in ahead of use. Otherwise about every thirtieth job takes a page fault until
 * the ring first wraps, and those jobs set the p99 latency.
 */
void ring_pair_populate(const struct ring_pair *pair);
void ring_pair_populate_heads(const struct ring_pair *pair);

void ring_pair_close(struct ring_pair *pair);

/* size must be 1 to PACKET_MAX. Returns -EAGAIN when there is no room. */
int ring_write(struct ring *ring, const void *packet, size_t size);

/* Returns the packet's size, or -EAGAIN for none. The buffer holds PACKET_MAX bytes. */
ssize_t ring_read(struct ring *ring, void *buffer);
bool ring_readable(const struct ring *ring);
uint32_t ring_written(const struct ring *ring); /* the position, as the writer claims it */

/*
 * These set this side's sleep flag. If there turns out to be no need to sleep, they clear it again
 * and return false.
 */
bool ring_reader_sleep(struct ring *ring);
bool ring_writer_sleep(struct ring *ring, size_t size);

/* These clear the peer's sleep flag after a write or a read. True means: wake the peer. */
bool ring_take_sleeping_reader(struct ring *ring);
bool ring_take_sleeping_writer(struct ring *ring);

/* Clears the reader's own sleep flag, when it resumes polling without having been woken. */
void ring_reader_wake(struct ring *ring);
