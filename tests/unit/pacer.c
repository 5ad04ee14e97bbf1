#include "core/pacing/pacer.h"
#include "tests/property.h"

#define T0 SEC
#define LONG_NS (10 * TIGHT_ALLOWANCE_NS)

#define GO(...) { .go = true, .budget_ns = NEVER, .gap.ends_ns = NEVER, __VA_ARGS__ }

static const struct grant contested = GO(.contested = true, .allowance_ns = TIGHT_ALLOWANCE_NS);
static const struct grant uncontested = GO(.allowance_ns = LOOSE_ALLOWANCE_NS);
static const struct grant unlimited = GO(.allowance_ns = NEVER);

static struct pacer with_launch(int64_t cost_ns)
{
    struct pacer pacer = { 0 };

    pacer_launched(&pacer, cost_ns, T0);
    return pacer;
}

TEST(an_idle_stream_takes_anything_unless_it_is_held)
{
    const struct pacer idle = { 0 };
    const struct grant held = { .allowance_ns = NEVER, .gap.ends_ns = NEVER };

    assert_true(pacer_admits(&idle, &contested, SEC, true, T0));
    assert_true(pacer_admits(&idle, &contested, UNMEASURED, true, T0));
    assert_false(pacer_admits(&idle, &held, 1, true, T0));
    assert_int_equal(pacer_next_poll(&idle, T0), NEVER);
}

TEST(short_launches_fill_the_allowance)
{
    struct pacer pacer = with_launch(USEC);
    int64_t room = TIGHT_ALLOWANCE_NS - 2 * USEC;

    pacer_launched(&pacer, USEC, T0);
    assert_true(pacer_admits(&pacer, &contested, room, false, T0));
    assert_false(pacer_admits(&pacer, &contested, room + 1, false, T0));
    assert_true(pacer_admits(&pacer, &uncontested, room + 1, false, T0));
}

TEST(a_long_launch_goes_just_before_the_last_one_ends)
{
    struct pacer pacer = with_launch(LONG_NS);
    int64_t due = T0 + LONG_NS - LAUNCH_LEAD_NS;

    assert_false(pacer_admits(&pacer, &contested, LONG_NS, false, due - 1));
    assert_true(pacer_admits(&pacer, &contested, LONG_NS, false, due));
    assert_int_equal(pacer_next_poll(&pacer, due), due);
}

TEST(below_a_queue_of_the_same_worker_only_the_shortest_launches_go_earlier_than_they_must)
{
    const int64_t cost_ns = 30 * USEC, due = T0 + cost_ns - SHORT_LEAD_NS;
    const struct pacer pacer = with_launch(cost_ns);
    struct grant outranked = contested;

    outranked.outranked_in_worker = true;
    assert_true(pacer_admits(&pacer, &contested, cost_ns, false, due - 1));
    assert_false(pacer_admits(&pacer, &outranked, cost_ns, false, due - 1));
    assert_true(pacer_admits(&pacer, &outranked, cost_ns, false, due));
    assert_true(pacer_admits(&pacer, &outranked, SHORT_LEAD_NS, false, T0));
}

TEST(nothing_is_piled_behind_a_launch_far_past_its_estimate)
{
    struct pacer pacer = with_launch(USEC);

    assert_false(pacer_admits(&pacer, &contested, USEC, false, T0 + LONG_NS));
    assert_in_range(pacer_next_poll(&pacer, T0 + SEC), T0 + SEC + 1, T0 + SEC + SEC / 8);
}

TEST(unmeasured_work_goes_alone_only_when_contested)
{
    struct pacer measured = with_launch(USEC), unmeasured = with_launch(UNMEASURED);

    assert_false(pacer_admits(&measured, &contested, UNMEASURED, false, T0));
    assert_false(pacer_admits(&unmeasured, &contested, USEC, false, T0));
    assert_true(pacer_admits(&unmeasured, &uncontested, UNMEASURED, false, T0));
    assert_false(pacer_admits(&unmeasured, &uncontested, USEC, true, T0));
}

TEST(with_no_allowance_only_the_depth_binds)
{
    struct pacer pacer = { 0 };

    for (int i = 0; i < PACER_DEPTH; i++) {
        assert_true(pacer_admits(&pacer, &unlimited, i % 2 ? SEC : UNMEASURED, true, T0));
        pacer_launched(&pacer, i % 2 ? SEC : UNMEASURED, T0);
    }
    assert_false(pacer_admits(&pacer, &unlimited, 1, false, T0));
}

TEST(launches_go_as_one_only_if_they_are_known_to_fit)
{
    assert_true(pacer_admits_whole(&contested, TIGHT_ALLOWANCE_NS));
    assert_false(pacer_admits_whole(&contested, TIGHT_ALLOWANCE_NS + 1));
    assert_false(pacer_admits_whole(&contested, UNMEASURED));
    assert_true(pacer_admits_whole(&unlimited, UNMEASURED));
}

TEST(no_launch_starts_that_would_outlast_the_gap)
{
    const struct pacer idle = { 0 };
    struct grant grant = contested;

    grant.gap = (struct gap){ .opened_ns = T0, .ends_ns = T0 + 9 * MSEC, .longest_ns = 9 * MSEC };
    assert_true(pacer_admits(&idle, &grant, 3 * MSEC, true, T0 + 6 * MSEC));
    assert_false(pacer_admits(&idle, &grant, 3 * MSEC, true, T0 + 6 * MSEC + 1));
    assert_false(pacer_admits(&idle, &grant, UNMEASURED, true, T0 + 9 * MSEC - 100 * USEC));
}

TEST(a_launch_that_fits_no_gap_goes_as_one_opens)
{
    const struct pacer idle = { 0 };
    struct grant grant = contested;

    grant.gap = (struct gap){ .opened_ns = T0, .ends_ns = T0 + 4 * MSEC, .longest_ns = 9 * MSEC };
    assert_true(pacer_admits(&idle, &grant, 12 * MSEC, true, T0));
    assert_false(pacer_admits(&idle, &grant, 12 * MSEC, true, T0 + MSEC));
    assert_false(pacer_admits(&idle, &grant, 6 * MSEC, true, T0)); /* a longer gap will come */
}

TEST(a_launch_that_would_pass_the_budget_is_reported_instead)
{
    struct pacer pacer = with_launch(30 * USEC);
    struct grant grant = contested;
    struct usage usage = { 0 };

    grant.budget_ns = 100 * USEC;
    pacer_meter(&pacer, &usage, false, T0 + 20 * USEC);
    assert_int_equal(usage.used_ns, 20 * USEC);
    assert_false(pacer_overspends(&pacer, &grant, 70 * USEC, &usage, T0 + 20 * USEC));
    assert_true(pacer_overspends(&pacer, &grant, 71 * USEC, &usage, T0 + 20 * USEC));
    assert_int_equal(usage.wanted_ns, 81 * USEC);
}

/* Launches slices of a kernel whose waves take this long, until their size has settled. */
static uint64_t settled_waves(const struct grant *grant, int64_t wave_ns)
{
    static struct costs costs;
    const struct work_key kernel = { .shape = (uint64_t)wave_ns };
    uint64_t waves = 0;

    for (int i = 0; i < 20; i++) {
        waves = pacer_slice_waves(&costs, kernel, 100, grant);
        costs_learn(&costs, pacer_slice_key(kernel, 100 * waves), (int64_t)waves * wave_ns);
    }
    return waves;
}

TEST(slices_grow_to_what_the_grant_allows)
{
    assert_int_equal(settled_waves(&contested, 27 * USEC), 2);
    assert_int_equal(settled_waves(&uncontested, 27 * USEC), 64);
    assert_int_equal(settled_waves(&contested, 27 * USEC), 2);
    assert_int_equal(settled_waves(&contested, 3 * MSEC), 1);
}

/* Models a stream on a device, and a runner that polls the stream no sooner than the pacer asks. */

#define POLL_NS USEC
#define LATENCY_NS (LAUNCH_LEAD_NS / 2) /* from a launch to its earliest start */

struct launch {
    int64_t takes_ns, estimate_ns, end_ns;
};

struct stream {
    struct launch launches[200];
    size_t sent, done;
    struct pacer pacer;
    int64_t now, free_ns, idle_ns;
};

/* What a rival that arrived now would wait for. */
static int64_t work_in_flight(const struct stream *stream)
{
    int64_t work = 0;

    for (const struct launch *launch = &stream->launches[stream->done];
         launch < &stream->launches[stream->sent]; launch++)
        work += CLAMP(launch->end_ns - stream->now, 0, launch->takes_ns);
    return work;
}

static void check_in_flight(const struct stream *stream, const struct launch *latest)
{
    int64_t most = MAX(TIGHT_ALLOWANCE_NS, latest->takes_ns + LAUNCH_LEAD_NS);

    assert_in_range(work_in_flight(stream), 0, most + LATENCY_NS + POLL_NS);
    for (size_t i = stream->done; i < stream->sent; i++)
        if (stream->launches[i].estimate_ns == UNMEASURED)
            assert_int_equal(stream->sent - stream->done, 1);
}

static void send_what_fits(struct stream *stream)
{
    while (stream->sent < ARRAY_SIZE(stream->launches)) {
        struct launch *launch = &stream->launches[stream->sent];
        int64_t start_ns = MAX(stream->now + LATENCY_NS, stream->free_ns);

        if (!pacer_admits(&stream->pacer, &contested, launch->estimate_ns, one_in(5), stream->now))
            return;
        pacer_launched(&stream->pacer, launch->estimate_ns, stream->now);
        stream->idle_ns += stream->sent++ ? start_ns - stream->free_ns : 0;
        stream->free_ns = launch->end_ns = start_ns + launch->takes_ns;
        check_in_flight(stream, launch);
    }
}

static void run(struct stream *stream)
{
    stream->now = T0;
    for (send_what_fits(stream); stream->done < stream->sent; send_what_fits(stream)) {
        stream->now = MAX(pacer_next_poll(&stream->pacer, stream->now), stream->now + POLL_NS);
        for (; stream->done < stream->sent; stream->done++) {
            if (stream->launches[stream->done].end_ns > stream->now) {
                pacer_still_running(&stream->pacer, stream->now);
                break;
            }
            pacer_finished(&stream->pacer, stream->now);
        }
    }
    assert_int_equal(stream->done, ARRAY_SIZE(stream->launches));
}

PROPERTY(contested_work_in_flight_is_bounded, 300)
{
    struct stream stream = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(stream.launches); i++) {
        stream.launches[i].takes_ns = any_magnitude(11) * USEC;
        stream.launches[i].estimate_ns = one_in(10) ? UNMEASURED : stream.launches[i].takes_ns;
    }
    run(&stream);
}

PROPERTY(a_measured_kernel_keeps_the_device_busy, 300)
{
    struct stream stream = { 0 };
    int64_t takes_ns = any_magnitude(11) * USEC + between(0, USEC);

    for (size_t i = 0; i < ARRAY_SIZE(stream.launches); i++)
        stream.launches[i].takes_ns = stream.launches[i].estimate_ns = takes_ns;
    run(&stream);
    assert_in_range(stream.idle_ns, 0, (stream.free_ns - T0) / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_idle_stream_takes_anything_unless_it_is_held),
        cmocka_unit_test(short_launches_fill_the_allowance),
        cmocka_unit_test(a_long_launch_goes_just_before_the_last_one_ends),
        cmocka_unit_test(
            below_a_queue_of_the_same_worker_only_the_shortest_launches_go_earlier_than_they_must),
        cmocka_unit_test(nothing_is_piled_behind_a_launch_far_past_its_estimate),
        cmocka_unit_test(unmeasured_work_goes_alone_only_when_contested),
        cmocka_unit_test(with_no_allowance_only_the_depth_binds),
        cmocka_unit_test(launches_go_as_one_only_if_they_are_known_to_fit),
        cmocka_unit_test(no_launch_starts_that_would_outlast_the_gap),
        cmocka_unit_test(a_launch_that_fits_no_gap_goes_as_one_opens),
        cmocka_unit_test(a_launch_that_would_pass_the_budget_is_reported_instead),
        cmocka_unit_test(slices_grow_to_what_the_grant_allows),
        property_test(contested_work_in_flight_is_bounded),
        property_test(a_measured_kernel_keeps_the_device_busy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
