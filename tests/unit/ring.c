#include "proto/ring.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/memfd.h"
#include "proto/limits.h"
#include "tests/property.h"

enum {
    PACKET_COUNT = 3000,
    TIMEOUT_S = 60, /* for a wake-up, before it counts as lost */
};

/* One mapping for both sides: ThreadSanitizer would not see races between two. */
static struct ring_shared shared;
static struct ring writer, reader;
static uint8_t sent[PACKET_MAX], received[PACKET_MAX];
static struct reason why;

/* Positions start just short of where they wrap. */
static void begin(uint32_t bytes_before_wrap)
{
    uint32_t position = -(uint32_t)round_up(bytes_before_wrap, 8);

    memset(&shared, 0, sizeof(shared));
    atomic_store(&shared.written, position);
    atomic_store(&shared.read, position);
    writer = reader = (struct ring){ &shared, position, position };
}

static size_t make_packet(uint8_t *packet, uint64_t number)
{
    uint64_t state = hash_mix(property.seed, number);
    size_t size = 1 + random_below(&state, number % 8 ? 64 : PACKET_MAX);

    memset(packet, (int)number, size);
    packet[random_below(&state, size)] = (uint8_t)state;
    return size;
}

static bool is_packet(ssize_t size, uint64_t number)
{
    static uint8_t expected[PACKET_MAX];

    return size == (ssize_t)make_packet(expected, number) && memcmp(received, expected, size) == 0;
}

TEST(each_side_of_a_pair_reads_what_the_other_writes)
{
    struct ring_pair creator, peer;
    int fd = ring_pair_create(&creator, &why);

    assert_int_equal(ring_pair_attach(&peer, fd, &why), 0);
    close(fd);
    assert_int_equal(ring_write(&creator.out, "ping", 5), 0);
    assert_int_equal(ring_read(&creator.in, received), -EAGAIN);
    assert_int_equal(ring_write(&peer.out, "ok", 3), 0);
    assert_int_equal(ring_read(&peer.in, received), 5);
    assert_string_equal(received, "ping");
    assert_int_equal(ring_read(&creator.in, received), 3);
    ring_pair_close(&creator);
    ring_pair_close(&peer);

    fd = memfd_of_size("small", sizeof(shared), &why);
    assert_int_equal(ring_pair_attach(&peer, fd, &why), -EINVAL);
    close(fd);
}

TEST(a_side_sleeps_only_when_it_must_and_is_woken_once)
{
    const size_t half = RING_BYTES / 2 - sizeof(uint32_t);

    begin(0);
    assert_false(ring_writer_sleep(&writer, half));
    assert_false(ring_take_sleeping_writer(&reader));
    assert_true(ring_reader_sleep(&reader));
    assert_int_equal(ring_write(&writer, sent, half), 0);
    assert_true(ring_take_sleeping_reader(&writer));
    assert_false(ring_reader_sleep(&reader));
    assert_false(ring_take_sleeping_reader(&writer));

    assert_int_equal(ring_write(&writer, sent, half), 0);
    assert_int_equal(ring_write(&writer, sent, 1), -EAGAIN);
    assert_true(ring_writer_sleep(&writer, 1));
    assert_int_equal(ring_read(&reader, received), half);
    assert_true(ring_take_sleeping_writer(&reader));
    assert_false(ring_take_sleeping_writer(&reader));
}

static sem_t reader_bell, writer_bell;

static bool wait_for(sem_t *bell)
{
    struct timespec until = { .tv_sec = time(NULL) + TIMEOUT_S };

    return sem_timedwait(bell, &until) == 0;
}

/* If it gives up, the reader misses a packet and says so. */
static void *write_packets(void *unused)
{
    for (uint64_t number = 0; number < PACKET_COUNT; number++) {
        size_t size = make_packet(sent, number);

        while (ring_write(&writer, sent, size) == -EAGAIN)
            if (ring_writer_sleep(&writer, size) && !wait_for(&writer_bell))
                return unused;
        if (ring_take_sleeping_reader(&writer))
            sem_post(&reader_bell);
    }
    return unused;
}

static uint64_t count_good_packets(void)
{
    uint64_t good = 0;

    for (uint64_t number = 0; number < PACKET_COUNT; number++) {
        ssize_t size;

        while ((size = ring_read(&reader, received)) == -EAGAIN)
            if (ring_reader_sleep(&reader) && !wait_for(&reader_bell))
                return good;
        if (ring_take_sleeping_writer(&reader))
            sem_post(&writer_bell);
        good += is_packet(size, number);
    }
    return good;
}

PROPERTY(threads_that_sleep_lose_no_packet_and_no_wake_up, 5)
{
    pthread_t thread;
    uint64_t good;

    begin(below(4 * RING_BYTES));
    sem_init(&reader_bell, 0, 0);
    sem_init(&writer_bell, 0, 0);
    assert_int_equal(pthread_create(&thread, NULL, write_packets, NULL), 0);
    good = count_good_packets();
    pthread_join(thread, NULL);
    assert_int_equal(good, PACKET_COUNT);
}

static ssize_t read_forgery(uint32_t size, uint32_t written)
{
    begin(0);
    memcpy(shared.data, &size, sizeof(size));
    atomic_store(&shared.written, written);
    return ring_read(&reader, received);
}

TEST(impossible_records_and_positions_are_refused)
{
    assert_int_equal(read_forgery(4, 8), 4);
    assert_int_equal(read_forgery(5, 8), -EPROTO);
    assert_int_equal(read_forgery(0, 8), -EPROTO);
    assert_int_equal(read_forgery(UINT32_MAX, 8), -EPROTO);
    assert_int_equal(read_forgery(PACKET_MAX + 1, RING_BYTES), -EPROTO);
    assert_int_equal(read_forgery(4, RING_BYTES + 8), -EPROTO);

    begin(0);
    assert_int_equal(ring_write(&writer, sent, PACKET_MAX), 0);
    atomic_store(&shared.read, writer.position + 8);
    assert_int_equal(ring_write(&writer, sent, PACKET_MAX), -EPROTO);
    assert_false(ring_writer_sleep(&writer, PACKET_MAX));
}

static void scribble(void)
{
    uint32_t value = (uint32_t)any_magnitude(32);

    if (one_in(3))
        atomic_store(&shared.written, reader.position + value);
    else if (one_in(2))
        atomic_store(&shared.read, writer.position + (one_in(2) ? value : -value));
    else
        memcpy(shared.data + reader.position % RING_BYTES, &value, sizeof(value));
}

PROPERTY(a_peer_that_scribbles_causes_only_errors_and_packets, 200)
{
    begin(below(RING_BYTES));
    for (int step = 0; step < 200; step++) {
        int r = ring_write(&writer, sent, any_magnitude(16));
        ssize_t size;

        assert_true(r == 0 || r == -EAGAIN || r == -EPROTO);
        if (!one_in(4))
            scribble();
        size = ring_read(&reader, received);
        assert_true((size > 0 && size <= PACKET_MAX) || size == -EAGAIN || size == -EPROTO);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_side_of_a_pair_reads_what_the_other_writes),
        cmocka_unit_test(a_side_sleeps_only_when_it_must_and_is_woken_once),
        property_test(threads_that_sleep_lose_no_packet_and_no_wake_up),
        cmocka_unit_test(impossible_records_and_positions_are_refused),
        property_test(a_peer_that_scribbles_causes_only_errors_and_packets),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
