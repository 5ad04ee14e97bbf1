/*
 * Checks what the HIP back end makes AMD's runtime ask of the hardware, as the HSA stand-in sees
 * it.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/backend/rig.h"
#include "tests/hip/log.h"

#define NOOP LAUNCH("noop", SHAPE(1, 1), NO_ARGUMENTS)

/*
 * Time for another thread to get well into a call. If it is too short, a test may miss a bug, but
 * cannot fail wrongly.
 */
#define HEAD_START_NS (100 * MSEC)

static struct cu_set parse_cus(const char *text)
{
    struct cu_set cus;

    assert_ok(cu_set_parse(&cus, text, &why));
    return cus;
}

static struct dispatched dispatch_on(struct rig_stream *stream)
{
    run(stream, NOOP);
    return last_dispatch("noop");
}

/* Starts a blocker on the stream's stream, and returns the blocker once it is running. */
static struct location start_blocker_on(struct rig_stream *stream, struct location blocker)
{
    submit(stream, blocker_of(blocker, 1, TIMEOUT_NS / 2));
    await(blocker_begun(blocker) == 1);
    return blocker;
}

static void release_and_drain(struct rig_stream *stream, struct location blocker)
{
    blocker_release(blocker);
    drain(stream);
    assert_false(((struct blocker *)blocker.host)->timed_out);
}

TEST(the_chip_is_described_in_real_cus)
{
    static const char *const chips[] = {
        "gfx90a GPU-57a2d1257a2d1257: 16 CUs by 1, 4 engines, 1 dies, 24 queues",
        "gfx942 GPU-57a2d1257a2d1257: 16 CUs by 1, 4 engines, 2 dies, 24 queues",
        "gfx950 GPU-57a2d1257a2d1257: 16 CUs by 1, 4 engines, 2 dies, 24 queues",
        "gfx1030 GPU-0000:03:00: 40 CUs by 2, 2 engines, 1 dies, 8 queues",
        "gfx1100 GPU-0000:03:00: 30 CUs by 2, 3 engines, 1 dies, 8 queues",
        "gfx1151 GPU-0000:03:00: 40 CUs by 2, 2 engines, 1 dies, 8 queues",
        "gfx1201 GPU-0000:03:00: 40 CUs by 2, 2 engines, 1 dies, 4 queues",
    };
    char text[256];

    snprintf(text, sizeof(text), "%s %s: %u CUs by %u, %u engines, %u dies, %u queues",
             device.architecture, device.uuid, device.cus.count, device.cus.granule,
             device.cus.engines, device.cus.dies, device.stream_budget);
    for (size_t i = 0; i < ARRAY_SIZE(chips); i++)
        if (strcmp(text, chips[i]) == 0)
            return;
    fail_msg("no such chip: %s", text);
}

/* A chip with four hardware queues has none to spare for priorities. */
static unsigned priority_at(unsigned level)
{
    if (device.stream_budget == 4)
        return QUEUE_NORMAL;
    return level ? QUEUE_HIGH : QUEUE_LOW;
}

TEST(levels_reach_the_queue_as_priorities)
{
    assert_int_equal(device.priority_levels, device.stream_budget == 4 ? 1 : 2);
    assert_int_equal(device.max_streams + device.stream_overhead, device.stream_budget);
    assert_int_equal(dispatch_on(stream_at(0)).priority, priority_at(0));
    assert_int_equal(dispatch_on(stream_at(1)).priority, priority_at(1));
    assert_int_equal(dispatch_on(stream_at(1)).priority, priority_at(1));
}

TEST(masks_reach_the_queue_in_real_cus_and_lose_their_priority)
{
    char last_pair[32];
    const char *masks[] = { "0-1", "2-3,6-9", last_pair };

    snprintf(last_pair, sizeof(last_pair), "%u-%u", device.cus.count - 2, device.cus.count - 1);
    assert_false(device.masks_keep_priority);
    for (size_t i = 0; i < ARRAY_SIZE(masks); i++) {
        struct dispatched seen = dispatch_on(stream_on(parse_cus(masks[i]), 1));

        assert_string_equal(seen.cus, masks[i]);
        assert_int_equal(seen.priority, QUEUE_NORMAL);
    }
}

TEST(a_mask_that_would_hang_never_reaches_hip)
{
    struct stream_spec spec = { .masked = true };
    unsigned created = count_events("create");
    struct stream *stream;
    struct reason why;

    assert_int_equal(backend->stream_create(&spec, &stream, &why), -EINVAL);
    spec.cus = cu_set_range(device.cus.count, 2);
    assert_int_equal(backend->stream_create(&spec, &stream, &why), -ERANGE);
    assert_int_equal(count_events("create"), created);
}

TEST(argument_bytes_reach_the_queue)
{
    struct location out = host_buffer(MIXED_RESULTS * sizeof(double));
    const struct mixed_struct members = { .tag = 1, .wide = 0x1122334455667788, .negative = -2 };
    struct operation launch =
        LAUNCH("mixed", SHAPE(1, 1), VALUE(uint8_t, 0xab), POINTER(out), VALUE(int16_t, -3),
               VALUE(double, 2.5), VALUE(float, 0.75F), { &members, sizeof(members) },
               VALUE(uint64_t, 0xfedcba9876543210), VALUE(int8_t, -128));
    const struct kernel *kernel = launch.launch.kernel;
    struct dispatched seen;

    run(stream_at(0), launch);
    seen = last_dispatch("mixed");
    assert_int_equal(strlen(seen.arguments), 2 * kernel->argument_bytes);
    assert_memory_equal(seen.arguments, "ab", 2);
    assert_memory_equal(seen.arguments + 2 * 64, "1032547698badcfe80", 18);
    for (uint32_t i = 0; i < kernel->parameter_count; i++) {
        const struct parameter *parameter = &kernel->parameters[i];

        for (size_t at = parameter->offset; at < parameter->offset + parameter->size; at++) {
            char hex[3];

            snprintf(hex, sizeof(hex), "%02x", ((const uint8_t *)launch.launch.arguments)[at]);
            assert_memory_equal(seen.arguments + 2 * at, hex, 2);
        }
    }
}

TEST(a_grid_past_32_bits_of_threads_is_refused_by_name)
{
    struct operation launch = LAUNCH("noop", SHAPE(1 << 22, 1024), NO_ARGUMENTS);
    struct rig_stream *stream = stream_at(0);
    struct reason why;

    assert_int_equal(backend->submit(stream->handle, &launch, TIME_START, &why), -ERANGE);
    assert_contains(why.text, "2^32 threads");
    run(stream, NOOP);
}

/* By default HIP would make the fifth stream of a priority share the first one's hardware queue. */
TEST(busy_streams_never_share_a_queue)
{
    const unsigned count = MIN(device.max_streams, device.cus.count / 2);
    struct location blocker = host_buffer(1);
    struct rig_stream *streams[CU_MAX];

    for (unsigned i = 0; i < count; i++) {
        streams[i] = stream_at(0);
        submit(streams[i], blocker_of(blocker, 1, TIMEOUT_NS / 2));
    }
    await(blocker_begun(blocker) == count);
    assert_int_equal(dispatch_on(stream_at(1)).priority, priority_at(1));
    for (unsigned i = 0; i < count; i++)
        release_and_drain(streams[i], blocker);
}

/* HIP 6 keeps the queues of ordinary streams after they are destroyed. */
TEST(a_stream_costs_one_queue_at_most_and_none_once_destroyed)
{
    const unsigned overhead = device.stream_overhead - 1; /* less ROCr's own queue */
    struct location blocker = host_buffer(1);

    device_buffer(1);
    for (unsigned kind = 0; kind < 3; kind++) {
        struct rig_stream *streams[4];

        memset(blocker.host, 0, sizeof(struct blocker));
        for (unsigned i = 0; i < ARRAY_SIZE(streams); i++) {
            streams[i] = kind < 2 ? stream_at(kind) : stream_on(cu_set_range(2 * i, 2), 0);
            submit(streams[i], blocker_of(blocker, 1, TIMEOUT_NS / 2));
        }
        assert_in_range(count_queues().alive, ARRAY_SIZE(streams), ARRAY_SIZE(streams) + overhead);
        for (unsigned i = 0; i < ARRAY_SIZE(streams); i++) {
            release_and_drain(streams[i], blocker);
            stream_close(streams[i]);
        }
        assert_in_range(count_queues().alive, 1, overhead);
    }
}

TEST(a_copy_within_host_memory_moves_exactly_its_bytes)
{
    struct location from = host_buffer(MIB), to = host_buffer(MIB);
    struct rig_stream *stream = stream_at(0);

    for (size_t i = 0; i < MIB; i++)
        ((uint8_t *)from.host)[i] = (uint8_t)(i % 251 + 1);
    for (uint64_t bytes = 1; bytes < MIB; bytes = 3 * bytes + 1) {
        run(stream, copy_of(offset_by(to, 1), offset_by(from, bytes % 7), bytes));
        assert_memory_equal(offset_by(to, 1).host, offset_by(from, bytes % 7).host, bytes);
        assert_int_equal(((uint8_t *)to.host)[0] | ((uint8_t *)to.host)[1 + bytes], 0);
    }
}

TEST(submit_waits_for_nothing)
{
    struct location blocker = host_buffer(1), host = host_buffer(2 * MIB),
                    buffer = device_buffer(2 * MIB);
    struct rig_stream *stream = stream_at(0);

    start_blocker_on(stream, blocker);
    for (uint64_t bytes = 1; bytes <= MIB; bytes *= 1024) {
        submit(stream, copy_of(buffer, host, bytes));
        submit(stream, copy_of(host, buffer, bytes));
        submit(stream, copy_of(offset_by(buffer, MIB), buffer, bytes));
        submit(stream, copy_of(offset_by(host, MIB), host, bytes));
        submit(stream, fill_of(buffer, bytes, 1));
        submit(stream, fill_of(host, bytes, 1));
    }
    release_and_drain(stream, blocker);
}

/*
 * These threads return NULL, or the reason for a failure. Their calls may wait for running kernels,
 * so the main thread cannot make them.
 */
static void *use_device_memory(void *unused)
{
    static struct reason why;
    struct region region = { .bytes = device.memory_granule };
    int fd = -1;

    (void)unused;
    if (backend->enter_thread(&why) < 0 || backend->memory_create(&region, &fd, &why) < 0)
        return why.text;
    backend->memory_release(&region);
    if (fd >= 0)
        close(fd);
    return NULL;
}

static void *use_host_memory(void *unused)
{
    static struct reason why;
    struct region region = { .bytes = MIB };

    (void)unused;
    region.host = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (backend->enter_thread(&why) < 0 || backend->host_pin(&region, &why) < 0)
        return why.text;
    backend->host_unpin(&region);
    munmap(region.host, MIB);
    return NULL;
}

static void check_beside_a_long_kernel(void *(*service)(void *unused))
{
    struct rig_stream *slow = stream_on(cu_set_range(0, 4), 0),
                      *other = stream_on(cu_set_range(4, 4), 0);
    struct rig_stream *low = stream_at(0), *high = stream_at(1);
    struct location blocker = start_blocker_on(slow, host_buffer(1));
    pthread_t thread;
    void *failure;

    assert_int_equal(pthread_create(&thread, NULL, service, NULL), 0);
    sleep_until(clock_now() + HEAD_START_NS);
    run(other, NOOP);
    run(low, NOOP);
    run(high, NOOP);
    release_and_drain(slow, blocker);
    pthread_join(thread, &failure);
    if (failure)
        fail_msg("%s", (const char *)failure);
}

TEST(mapping_memory_ties_no_stream_to_a_long_kernel)
{
    check_beside_a_long_kernel(use_device_memory);
}

TEST(unpinning_ties_no_stream_to_a_long_kernel)
{
    check_beside_a_long_kernel(use_host_memory);
}

TEST(device_memory_comes_and_goes_while_a_kernel_runs)
{
    struct rig_stream *stream = stream_at(0);
    struct location blocker;

    if (device.priority_levels == 1)
        skip(); /* every stream then has its own queue, for which mapping memory waits */
    blocker = start_blocker_on(stream, host_buffer(1));
    assert_null(use_device_memory(NULL));
    release_and_drain(stream, blocker);
}

/* The address of exportable memory must not be reused, because HIP 6.3 can crash on that. */
TEST(released_memory_goes_back_to_the_driver)
{
    struct rig_stream *stream = stream_at(0);
    uint64_t wanted = 0;

    for (int round = 0; round < 8; round++) {
        struct region region = { .bytes = 6 * MIB, .address = wanted };
        unsigned freed = count_events("free 6291456");
        int fd = -1;

        assert_ok(backend->memory_create(&region, &fd, &why));
        run(stream, fill_of((struct location){ .address = region.address }, 64, 1));
        assert_true(fd < 0 || region.address > wanted);
        wanted = region.address;
        backend->memory_release(&region);
        if (fd >= 0)
            close(fd);
        await(count_events("free 6291456") == freed + 1);
    }
}

/*
 * HIP 5 sometimes unpins memory only after the call has returned, unless the back end prevents it.
 */
TEST(memory_is_unpinned_when_the_call_returns)
{
    struct region region = { .bytes = 3 * 4096 };
    struct rig_stream *stream = stream_at(0);
    struct span span;

    region.host =
        mmap(NULL, region.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round < 1000; round++) {
        assert_ok(backend->host_pin(&region, &why));
        submit(stream, LAUNCH("iota", SHAPE(1, 1), POINTER(region), VALUE(uint32_t, 1),
                              VALUE(uint32_t, 1)));
        while (!poll_once(stream, &span))
            sched_yield();
        backend->host_unpin(&region);
        /* The stand-in pins by making a second mapping, so that mapping must be gone. */
        assert_int_equal(msync((void *)(uintptr_t)region.address, region.bytes, MS_ASYNC), -1);
    }
    munmap(region.host, region.bytes);
}

TEST(clangs_bundle_loads_and_a_truncated_one_never_reaches_hip)
{
    struct image bundle = read_image("testing", "clang.hipfb"),
                 code = read_image("testing", native_suffix());
    struct location log = host_buffer(2 * sizeof(uint32_t));
    unsigned loads = count_events("load");

    assert_refused((struct image){ bundle.data, bundle.bytes / 2 }, "truncated");
    assert_refused((struct image){ code.data, 4096 }, "truncated");
    assert_int_equal(count_events("load"), loads);
    if (strcmp(device.architecture, "gfx950") == 0)
        skip(); /* clang 19's bundler garbles the name of a chip that it does not know */
    run(stream_at(0),
        launch_of(kernel_in(load_image(bundle), "append"), SHAPE(1, 1),
                  (struct argument[]){ POINTER(log), VALUE(uint32_t, 7), NO_ARGUMENTS }));
    assert_int_equal(count_events("load"), loads + 1);
    assert_int_equal(((uint32_t *)log.host)[1], 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_chip_is_described_in_real_cus),
        RIG_TEST(levels_reach_the_queue_as_priorities),
        RIG_TEST(masks_reach_the_queue_in_real_cus_and_lose_their_priority),
        RIG_TEST(a_mask_that_would_hang_never_reaches_hip),
        RIG_TEST(argument_bytes_reach_the_queue),
        RIG_TEST(a_grid_past_32_bits_of_threads_is_refused_by_name),
        RIG_TEST(busy_streams_never_share_a_queue),
        RIG_TEST(a_stream_costs_one_queue_at_most_and_none_once_destroyed),
        RIG_TEST(a_copy_within_host_memory_moves_exactly_its_bytes),
        RIG_TEST(submit_waits_for_nothing),
        RIG_TEST(mapping_memory_ties_no_stream_to_a_long_kernel),
        RIG_TEST(unpinning_ties_no_stream_to_a_long_kernel),
        RIG_TEST(device_memory_comes_and_goes_while_a_kernel_runs),
        RIG_TEST(released_memory_goes_back_to_the_driver),
        RIG_TEST(memory_is_unpinned_when_the_call_returns),
        RIG_TEST(clangs_bundle_loads_and_a_truncated_one_never_reaches_hip),
    };
    struct reason why;
    int failed;

    hardware_log_begin();
    if (rig_open("hip", &(struct backend_options){ 0 }, &why) < 0) {
        fprintf(stderr, "%s\n", why.text);
        return EXIT_FAILURE;
    }
    failed = cmocka_run_group_tests(tests, NULL, NULL);
    rig_close();
    return failed;
}
