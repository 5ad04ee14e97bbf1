/* Graphs, on a back end that has them. */
#include "tests/backend/conformance.h"

static struct operation append_of(struct location log, uint32_t tag)
{
    return LAUNCH("append", SHAPE(1, 1), POINTER(log), VALUE(uint32_t, tag));
}

TEST(a_graph_of_every_kind_of_operation_runs_again_and_again)
{
    enum {
        N = 1000,
        BYTES = N * sizeof(float)
    };
    struct location in = host_buffer(BYTES), out = host_buffer(BYTES);
    struct location x = device_buffer(BYTES), y = device_buffer(BYTES), z = device_buffer(BYTES);
    const struct operation steps[] = {
        copy_of(x, in, BYTES),
        fill_of(y, BYTES, 0),
        LAUNCH("saxpy", SHAPE(4, 256), POINTER(y), POINTER(x), VALUE(float, 3), VALUE(uint32_t, N)),
        copy_of(z, y, BYTES),
        copy_of(out, z, BYTES),
    };
    struct rig_stream *stream = stream_at(0);
    struct operation graph = graph_of(stream, steps, ARRAY_SIZE(steps));

    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < N; i++)
            ((float *)in.host)[i] = (float)(round * i);
        run(stream, graph);
        for (int i = 0; i < N; i++)
            assert_int_equal((int)((float *)out.host)[i], 3 * round * i);
    }
}

TEST(each_submission_of_a_graph_has_its_own_times)
{
    struct operation spin = LAUNCH("spin", SHAPE(1, 1), VALUE(int64_t, MSEC));
    struct rig_stream *stream = stream_at(0);
    struct operation graph = graph_of(stream, (struct operation[]){ spin, spin }, 2);
    int64_t earliest = clock_now();

    for (int i = 0; i < 4; i++)
        submit_timed(stream, graph, TIME_START | TIME_END);
    for (int i = 0; i < 4; i++) {
        struct span span = finish_one(stream);

        assert_true(span.start_ns >= earliest);
        assert_in_range(span.end_ns, span.start_ns + 1900 * USEC, clock_now());
        earliest = span.start_ns + MSEC; /* leaves the clock room to be corrected */
    }
}

TEST(an_update_changes_later_submissions_only)
{
    enum {
        COUNT = 2 * STREAM_DEPTH
    };
    struct location log = host_buffer((2 * COUNT + 1) * sizeof(uint32_t)), blocker = host_buffer(1);
    const struct operation steps[] = { append_of(log, 1000), append_of(log, 0) };
    const uint32_t *entries = log.host;
    struct rig_stream *stream = stream_at(0);
    struct operation graph = graph_of(stream, steps, ARRAY_SIZE(steps));

    submit(stream, blocker_of(blocker, 1, TIMEOUT_NS / 4));
    for (uint32_t i = 0; i < COUNT; i++) {
        struct operation changed = append_of(log, i / 2);

        if (i == STREAM_DEPTH - 1)
            blocker_release(blocker);
        if (i % 2 == 0)
            assert_ok(backend->graph_update(graph.graph, 1, &changed, &why));
        submit(stream, graph);
    }
    drain(stream);
    assert_false(((struct blocker *)blocker.host)->timed_out);
    assert_int_equal(entries[0], 2 * COUNT);
    for (uint32_t i = 0; i < COUNT; i++) {
        assert_int_equal(entries[1 + 2 * i], 1000);
        assert_int_equal(entries[2 + 2 * i], i / 2);
    }
}

TEST(a_graph_outlives_its_stream_and_keeps_order_on_another)
{
    struct location log = host_buffer(5 * sizeof(uint32_t));
    const struct operation steps[] = { append_of(log, 20), append_of(log, 30) };
    struct rig_stream *first = stream_at(0), *second = stream_at(device.priority_levels - 1);
    struct operation graph = graph_of(first, steps, ARRAY_SIZE(steps));

    stream_close(first);
    submit(second, append_of(log, 10));
    submit(second, graph);
    run(second, append_of(log, 40));
    assert_memory_equal(log.host, ((uint32_t[]){ 4, 10, 20, 30, 40 }), 5 * sizeof(uint32_t));
}

TEST(a_graph_keeps_its_mask_through_an_update_and_a_new_stream)
{
    struct cu_set cus = cu_group(1);
    struct location before = cu_record(), after = cu_record();
    struct operation record = record_cus_in(before);
    struct rig_stream *first = stream_on(cus, 0);
    struct operation graph = graph_of(first, &record, 1);

    run(first, graph);
    assert_ran_on(before.host, &cus);
    stream_close(first);
    record = record_cus_in(after);
    assert_ok(backend->graph_update(graph.graph, 0, &record, &why));
    run(stream_on(cus, 0), graph);
    assert_ran_on(after.host, &cus);
}

int test_graphs(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_graph_of_every_kind_of_operation_runs_again_and_again),
        RIG_TEST(each_submission_of_a_graph_has_its_own_times),
        RIG_TEST(an_update_changes_later_submissions_only),
        RIG_TEST(a_graph_outlives_its_stream_and_keeps_order_on_another),
        RIG_TEST(a_graph_keeps_its_mask_through_an_update_and_a_new_stream),
    };

    return cmocka_run_group_tests_name("graphs", tests, NULL, NULL);
}
