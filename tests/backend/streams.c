/* Order, times, masks and priorities. */
#include "tests/backend/conformance.h"

enum {
    RECORDED_BLOCKS = 512,
};

static unsigned top_level(void)
{
    return device.priority_levels - 1;
}

TEST(a_full_stream_keeps_its_order_and_its_own_arguments)
{
    enum {
        COUNT = 3 * STREAM_DEPTH
    };
    struct location log = host_buffer((COUNT + 1) * sizeof(uint32_t)), blocker = host_buffer(1);
    const uint32_t *entries = log.host;
    struct rig_stream *stream = stream_at(0);

    submit(stream, blocker_of(blocker, 1, TIMEOUT_NS));
    for (uint32_t i = 1; i <= COUNT; i++) {
        struct operation append = LAUNCH("append", SHAPE(1, 1), POINTER(log), VALUE(uint32_t, i));

        if (i == STREAM_DEPTH)
            blocker_release(blocker);
        submit(stream, append);
        memset((void *)append.launch.arguments, 0, append.launch.kernel->argument_bytes);
    }
    drain(stream);
    assert_false(((struct blocker *)blocker.host)->timed_out);
    assert_int_equal(entries[0], COUNT);
    for (uint32_t i = 1; i <= COUNT; i++)
        assert_int_equal(entries[i], i);
}

TEST(poll_says_nothing_until_the_kernel_ends)
{
    struct location blocker = host_buffer(1);
    struct rig_stream *stream = stream_at(0);
    struct span span;
    unsigned before;

    submit(stream, blocker_of(blocker, 1, TIMEOUT_NS));
    await(blocker_begun(blocker) == 1);
    assert_false(poll_once(stream, &span));
    before = notifications;
    blocker_release(blocker);
    if (backend->notifies)
        await(notifications != before);
    finish_one(stream);
}

static struct span check_times(struct rig_stream *stream, struct operation operation,
                               unsigned timing)
{
    int64_t before = clock_now(), after;
    struct span span;

    submit_timed(stream, operation, timing);
    span = finish_one(stream);
    after = clock_now();
    if (timing & TIME_START)
        assert_in_range(span.start_ns, before, after);
    if (timing & TIME_END)
        assert_in_range(span.end_ns, timing & TIME_START ? span.start_ns : before, after);
    return span;
}

TEST(times_lie_between_submit_and_poll)
{
    struct location host = host_buffer(MIB), buffer = device_buffer(MIB);
    struct rig_stream *stream = stream_at(0),
                      *transfers = stream_with((struct stream_spec){ .transfer = true });

    for (unsigned timing = TIME_START; timing <= (TIME_START | TIME_END); timing++) {
        check_times(stream, LAUNCH("noop", SHAPE(1, 1), NO_ARGUMENTS), timing);
        check_times(stream, fill_of(buffer, MIB, 1), timing);
        check_times(transfers, copy_of(buffer, host, MIB), timing);
    }
}

TEST(a_kernel_is_timed_as_no_shorter_than_it_spun)
{
    struct operation spin = LAUNCH("spin", SHAPE(1, 64), VALUE(int64_t, 5 * MSEC));
    struct span span = check_times(stream_at(0), spin, TIME_START | TIME_END);

    assert_true(span.end_ns - span.start_ns >= 4900 * USEC); /* the clocks' rates may differ */
}

TEST(a_transfer_passes_a_kernel_that_holds_the_device)
{
    struct location blocker = host_buffer(1), host = host_buffer(MIB), buffer = device_buffer(MIB);
    struct rig_stream *stream = stream_at(0),
                      *transfers = stream_with((struct stream_spec){ .transfer = true });

    submit(stream, blocker_of(blocker, device.cus.count, TIMEOUT_NS / 4));
    await(blocker_begun(blocker) > 0);
    run(transfers, copy_of(buffer, host, MIB));
    blocker_release(blocker);
    drain(stream);
    assert_false(((struct blocker *)blocker.host)->timed_out);
}

struct cu_set cu_group(unsigned index)
{
    unsigned size = device.cus.granule * MAX(device.cus.dies, 1); /* some on every die */

    if (size == 0 || device.cus.count < MAX(index + 1, 2) * size)
        skip();
    return cu_set_range(index * size, size);
}

struct location cu_record(void)
{
    struct location record = host_buffer(RECORDED_BLOCKS * sizeof(uint32_t));

    memset(record.host, 0xff, RECORDED_BLOCKS * sizeof(uint32_t));
    return record;
}

struct operation record_cus_in(struct location record)
{
    return LAUNCH("record_cus", SHAPE(RECORDED_BLOCKS, 64), POINTER(record),
                  VALUE(int64_t, 20 * USEC));
}

static bool contains(const uint32_t *values, size_t count, uint32_t value)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] == value)
            return true;
    return false;
}

void assert_ran_on(const uint32_t *recorded, const struct cu_set *cus)
{
    unsigned distinct = 0;

    for (size_t i = 0; i < RECORDED_BLOCKS; i++) {
        assert_int_not_equal(recorded[i], UINT32_MAX);
        distinct += !contains(recorded, i, recorded[i]);
        /* AMD's ids are not a mask's bits, so there only their number can be checked. */
        if (!backend_is("hip") && (recorded[i] >= CU_MAX || !cu_set_has(cus, recorded[i])))
            fail_msg("block %zu ran on CU %u, outside its mask", i, recorded[i]);
    }
    assert_in_range(distinct, 1, cu_set_count(cus));
}

static const uint32_t *record_on(struct cu_set cus, unsigned level)
{
    struct location out = cu_record();

    run(stream_on(cus, level), record_cus_in(out));
    assert_ran_on(out.host, &cus);
    return out.host;
}

TEST(masked_streams_keep_to_their_own_cus)
{
    const uint32_t *first = record_on(cu_group(0), 0);
    const uint32_t *second = record_on(cu_group(1), device.masks_keep_priority ? top_level() : 0);

    for (size_t i = 0; i < RECORDED_BLOCKS; i++)
        assert_false(contains(first, RECORDED_BLOCKS, second[i]));
}

TEST(a_mask_may_have_gaps)
{
    struct cu_set cus = cu_group(0), far = cu_group(3);

    cu_set_for_each (cu, &far)
        cu_set_add(&cus, cu);
    record_on(cus, 0);
}

TEST(disjoint_masks_run_at_once)
{
    struct location blocker = host_buffer(1);
    struct rig_stream *first = stream_on(cu_group(0), 0), *second = stream_on(cu_group(1), 0);

    submit(first, blocker_of(blocker, 1, TIMEOUT_NS / 4));
    await(blocker_begun(blocker) == 1);
    run(second, LAUNCH("noop", SHAPE(1, 1), NO_ARGUMENTS));
    blocker_release(blocker);
    drain(first);
    assert_false(((struct blocker *)blocker.host)->timed_out);
}

/*
 * The low kernel has dozens of times as many blocks as fit on the device, and each block is slow.
 */
TEST(a_higher_stream_overtakes_blocks_that_have_not_begun)
{
    const uint32_t blocks = device.cus.count * 2048;
    struct location blocker = host_buffer(1);
    struct rig_stream *low = stream_at(0), *high = stream_at(top_level());

    if (top_level() == 0)
        skip();
    submit(low, blocker_of(blocker, blocks, 10 * MSEC));
    await(blocker_begun(blocker) > 0);
    run(high, LAUNCH("noop", SHAPE(1, 1), NO_ARGUMENTS));
    assert_true(blocker_begun(blocker) < blocks);
    blocker_release(blocker);
    drain(low);
    assert_int_equal(blocker_begun(blocker), blocks);
}

TEST(every_block_runs_once_however_often_it_is_overtaken)
{
    enum {
        N = 1 << 18,
        ROUNDS = 8
    };
    struct location x = host_buffer(N * sizeof(float)), y = host_buffer(N * sizeof(float));
    struct operation noop = LAUNCH("noop", SHAPE(3, 1), NO_ARGUMENTS);
    struct rig_stream *low = stream_at(0), *high = stream_at(top_level());
    struct span span;

    for (int i = 0; i < N; i++)
        ((float *)x.host)[i] = 1;
    for (int i = 0; i < ROUNDS; i++)
        submit(low, LAUNCH("saxpy", SHAPE(N, 1), POINTER(y), POINTER(x), VALUE(float, 1),
                           VALUE(uint32_t, N)));
    for (int i = 0; i < 2000 && low->in_flight > 0; i++) {
        run(high, noop);
        poll_once(low, &span);
    }
    drain(low);
    for (int i = 0; i < N; i++)
        assert_int_equal((int)((float *)y.host)[i], ROUNDS);
}

TEST(as_many_streams_as_promised_all_work)
{
    const uint32_t count = MIN(device.max_streams, 32);
    struct location out = host_buffer(count * sizeof(uint32_t));
    struct rig_stream *streams[32];

    for (uint32_t i = 0; i < count; i++)
        streams[i] = stream_at(i % device.priority_levels);
    for (uint32_t i = 0; i < count; i++)
        submit(streams[i], LAUNCH("iota", SHAPE(1, 1), POINTER(offset_by(out, i * sizeof(i))),
                                  VALUE(uint32_t, 100 + i), VALUE(uint32_t, 1)));
    for (uint32_t i = 0; i < count; i++) {
        drain(streams[i]);
        assert_int_equal(((uint32_t *)out.host)[i], 100 + i);
    }
}

/* A launch that waits for the one before it blocks its whole hardware queue. */
TEST(no_stream_waits_behind_another)
{
    const uint32_t others = device.max_streams - 1;
    struct location blocker = host_buffer(1);
    struct rig_stream *streams[32], *last;
    struct span span;

    if (!backend_is("cuda"))
        skip();
    for (uint32_t i = 0; i < others; i++)
        streams[i] = stream_at(i % device.priority_levels);
    for (uint32_t round = 0; round < others + 3; round++) { /* streams come and go in a pool */
        last = stream_at(round % device.priority_levels);
        for (uint32_t i = 0; round == 0 && i < others; i++) {
            submit(streams[i], blocker_of(blocker, 1, 2 * SEC));
            submit(streams[i], LAUNCH("noop", SHAPE(1, 1), NO_ARGUMENTS));
        }
        run(last, LAUNCH("noop", SHAPE(1, 1), NO_ARGUMENTS));
        stream_close(last);
        for (uint32_t i = 0; i < others; i++)
            assert_false(poll_once(streams[i], &span));
    }
}

int test_streams(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_full_stream_keeps_its_order_and_its_own_arguments),
        RIG_TEST(poll_says_nothing_until_the_kernel_ends),
        RIG_TEST(times_lie_between_submit_and_poll),
        RIG_TEST(a_kernel_is_timed_as_no_shorter_than_it_spun),
        RIG_TEST(a_transfer_passes_a_kernel_that_holds_the_device),
        RIG_TEST(masked_streams_keep_to_their_own_cus),
        RIG_TEST(a_mask_may_have_gaps),
        RIG_TEST(disjoint_masks_run_at_once),
        RIG_TEST(a_higher_stream_overtakes_blocks_that_have_not_begun),
        RIG_TEST(every_block_runs_once_however_often_it_is_overtaken),
        RIG_TEST(as_many_streams_as_promised_all_work),
        RIG_TEST(no_stream_waits_behind_another),
    };

    return cmocka_run_group_tests_name("streams", tests, NULL, NULL);
}
