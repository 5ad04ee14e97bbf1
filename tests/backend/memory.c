/* Device and pinned memory, copies and fills. */
#include <pthread.h>
#include <unistd.h>

#include "base/hash.h"
#include "tests/backend/conformance.h"

static void assert_all(const void *memory, size_t bytes, uint8_t value)
{
    const uint8_t *byte = memory;

    if (byte[0] != value || memcmp(byte, byte + 1, bytes - 1) != 0)
        fail_msg("%zu bytes are not all %#x", bytes, value);
}

static struct location random_buffer(uint64_t bytes)
{
    struct location buffer = host_buffer(bytes);

    for (uint64_t i = 0; i < divide_up(bytes, sizeof(i)); i++)
        ((uint64_t *)buffer.host)[i] = hash_mix(bytes, i);
    return buffer;
}

TEST(device_memory_comes_zeroed_even_when_used_before)
{
    uint64_t bytes = 2 * device.memory_granule;
    struct location seen = host_buffer(bytes);
    struct rig_stream *stream = stream_at(0);

    for (int round = 0; round < 3; round++) {
        struct region region = { .bytes = bytes };
        int fd = -1;

        assert_ok(backend->memory_create(&region, &fd, &why));
        assert_null(region.host);
        memset(seen.host, 0xff, bytes);
        submit(stream, copy_of(seen, (struct location){ .address = region.address }, bytes));
        run(stream, fill_of((struct location){ .address = region.address }, bytes, 0xa5));
        backend->memory_release(&region);
        if (fd >= 0)
            close(fd);
        assert_all(seen.host, bytes, 0);
    }
}

TEST(a_descriptor_keeps_its_memory_alive)
{
    struct region first = { .bytes = device.memory_granule }, second;
    struct location sent = random_buffer(first.bytes), seen = host_buffer(first.bytes);
    struct rig_stream *stream = stream_at(0);
    int fd = -1;

    assert_ok(backend->memory_create(&first, &fd, &why));
    second = (struct region){ .bytes = first.bytes, .address = first.address };
    run(stream, copy_of((struct location){ .address = first.address }, sent, first.bytes));
    backend->memory_release(&first);
    if (fd < 0)
        skip();
    assert_ok(backend->memory_import(&second, fd, &why));
    close(fd);
    run(stream, copy_of(seen, (struct location){ .address = second.address }, second.bytes));
    backend->memory_release(&second);
    assert_memory_equal(seen.host, sent.host, second.bytes);
}

TEST(an_address_in_use_is_not_given_again)
{
    struct location taken = device_buffer(1), seen = host_buffer(1);
    struct region region = { .bytes = device.memory_granule, .address = taken.address };
    struct rig_stream *stream = stream_at(0);
    int fd = -1;

    run(stream, fill_of(taken, 64, 7));
    assert_ok(backend->memory_create(&region, &fd, &why));
    assert_int_not_equal(region.address, taken.address);
    backend->memory_release(&region);
    if (fd >= 0)
        close(fd);
    run(stream, copy_of(seen, taken, 64));
    assert_all(seen.host, 64, 7);
}

TEST(too_much_memory_is_refused_and_harms_nothing)
{
    struct region region = { .bytes = round_up(2 * device.memory_bytes, device.memory_granule) };
    struct reason refusal = { "" };
    int fd = -1;

    assert_int_equal(backend->memory_create(&region, &fd, &refusal), -ENOMEM);
    assert_true(refusal.text[0]);
    run(stream_at(0), fill_of(device_buffer(64), 64, 1));
}

static void check_round_trip(struct rig_stream *transfers, struct rig_stream *compute,
                             uint64_t bytes)
{
    struct location sent = random_buffer(bytes + 1), seen = host_buffer(bytes + 8);
    struct location a = device_buffer(bytes + 3), b = device_buffer(bytes + 5);

    run(transfers, copy_of(offset_by(a, 3), offset_by(sent, 1), bytes));
    run(compute, copy_of(offset_by(b, 5), offset_by(a, 3), bytes));
    run(transfers, copy_of(offset_by(seen, 7), offset_by(b, 5), bytes));
    assert_all(seen.host, 7, 0);
    assert_int_equal(memcmp(offset_by(seen, 7).host, offset_by(sent, 1).host, bytes), 0);
    assert_all(offset_by(seen, 7 + bytes).host, 1, 0);
}

TEST(copies_move_exactly_their_bytes)
{
    static const uint64_t sizes[] = { 1, 4097, 64 * KIB, 3 * MIB + 11 };
    struct rig_stream *compute = stream_at(0);
    struct rig_stream *transfers = stream_with((struct stream_spec){ .transfer = true });

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        check_round_trip(compute, compute, sizes[i]);
        check_round_trip(transfers, compute, sizes[i]);
    }
}

TEST(host_memory_is_copied_and_filled_too)
{
    struct location sent = random_buffer(MIB), seen = host_buffer(MIB);
    struct rig_stream *stream = stream_at(0);

    submit(stream, copy_of(seen, sent, MIB));
    run(stream, fill_of(offset_by(seen, 1), 1001, 0x5a));
    memset(offset_by(sent, 1).host, 0x5a, 1001);
    assert_int_equal(memcmp(seen.host, sent.host, MIB), 0);
}

TEST(a_fill_sets_exactly_its_bytes)
{
    const uint64_t bytes = MIB + 5;
    struct location buffer = device_buffer(bytes + 6), seen = host_buffer(bytes + 6);
    struct rig_stream *stream = stream_at(0);

    submit(stream, fill_of(offset_by(buffer, 3), bytes, 0xc3));
    run(stream, copy_of(seen, buffer, bytes + 6));
    assert_all(seen.host, 3, 0);
    assert_all(offset_by(seen, 3).host, bytes, 0xc3);
    assert_all(offset_by(seen, 3 + bytes).host, 3, 0);
}

struct service {
    struct image image;
    struct reason why;
    int result;
    atomic_bool done;
};

static int make_slow_calls(struct image image, struct reason *why)
{
    struct region region = { .bytes = device.memory_granule };
    struct module *module;
    int fd = -1, r = backend->memory_create(&region, &fd, why);

    if (r < 0)
        return r;
    backend->memory_release(&region);
    if (fd >= 0)
        close(fd);
    r = backend->module_load(image.data, image.bytes, &module, why);
    if (r >= 0)
        backend->module_unload(module);
    return r;
}

static void *serve(void *argument)
{
    struct service *service = argument;

    service->result = backend->enter_thread ? backend->enter_thread(&service->why) : 0;
    for (int i = 0; i < 5 && service->result >= 0; i++)
        service->result = make_slow_calls(service->image, &service->why);
    service->done = true;
    return NULL;
}

TEST(the_service_thread_works_beside_the_runner)
{
    static struct service service; /* outlives a failed assertion */
    struct location out = host_buffer(sizeof(uint32_t));
    struct rig_stream *stream = stream_at(0);
    struct operation iota =
        LAUNCH("iota", SHAPE(1, 1), POINTER(out), VALUE(uint32_t, 9), VALUE(uint32_t, 1));
    pthread_t thread;

    service.image = read_image("testing", native_suffix());
    assert_int_equal(pthread_create(&thread, NULL, serve, &service), 0);
    do {
        *(uint32_t *)out.host = 0;
        run(stream, iota);
    } while (*(uint32_t *)out.host == 9 && !service.done);
    pthread_join(thread, NULL);
    assert_int_equal(*(uint32_t *)out.host, 9);
    if (service.result < 0)
        fail_msg("%s", service.why.text);
}

int test_memory(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(device_memory_comes_zeroed_even_when_used_before),
        RIG_TEST(a_descriptor_keeps_its_memory_alive),
        RIG_TEST(an_address_in_use_is_not_given_again),
        RIG_TEST(too_much_memory_is_refused_and_harms_nothing),
        RIG_TEST(copies_move_exactly_their_bytes),
        RIG_TEST(host_memory_is_copied_and_filled_too),
        RIG_TEST(a_fill_sets_exactly_its_bytes),
        RIG_TEST(the_service_thread_works_beside_the_runner),
    };

    return cmocka_run_group_tests_name("memory", tests, NULL, NULL);
}
