#include "core/gpu_clock.h"
#include "base/clock.h"
#include "tests/property.h"

#define MILLION 1000000

static void expect_span(struct span span, int64_t start_ns, int64_t end_ns)
{
    assert_int_equal(span.start_ns, start_ns);
    assert_int_equal(span.end_ns, end_ns);
}

TEST(the_offset_moves_only_as_far_as_the_bounds_require)
{
    struct gpu_clock clock = { 0 };

    expect_span(gpu_clock_convert(&clock, (struct span){ 0, 10 }, (struct span){ 990, 1050 }), 1040,
                1050);
    expect_span(gpu_clock_convert(&clock, (struct span){ 100, 110 }, (struct span){ 1090, 1112 }),
                1102, 1112);
    expect_span(gpu_clock_convert(&clock, (struct span){ 200, 210 }, (struct span){ 1100, 1900 }),
                1202, 1212);
}

TEST(a_span_longer_than_its_bounds_is_cut_to_them)
{
    struct gpu_clock clock = { 0 };

    for (int i = 0; i < 2; i++)
        expect_span(gpu_clock_convert(&clock, (struct span){ 0, 50 }, (struct span){ 100, 120 }),
                    100, 120);
}

struct device_clock {
    int64_t offset_ns, drift_ppm;
};

static int64_t reading_at(struct device_clock device, int64_t instant)
{
    return device.offset_ns + instant + instant * device.drift_ppm / MILLION;
}

/* Most bounds are loose. The error stays within the latest tight ones, plus the drift since. */
PROPERTY(drift_is_followed, 200)
{
    const int64_t tight_ns = 5 * USEC, rounding_ns = 2;
    struct device_clock device = { between(-MILLION * SEC, MILLION * SEC), between(-200, 200) };
    struct gpu_clock clock = { 0 };
    int64_t now = SEC, tightened_ns = now;

    for (int i = 0; i < 1000; i++) {
        bool tight = i == 0 || one_in(10);
        int64_t slack_ns = tight ? tight_ns : 10 * MSEC;
        int64_t start_ns = now + between(0, slack_ns), end_ns = start_ns + any_magnitude(20);
        struct span bounds = { now, end_ns + between(0, slack_ns) };
        struct span read = { reading_at(device, start_ns), reading_at(device, end_ns) };
        struct span found = gpu_clock_convert(&clock, read, bounds);
        int64_t drift_ns;

        tightened_ns = tight ? now : tightened_ns;
        drift_ns =
            (end_ns - tightened_ns) * (llabs(device.drift_ppm) + GPU_CLOCK_CREEP_PPM) / MILLION;
        assert_in_range(found.start_ns, bounds.start_ns, found.end_ns);
        assert_in_range(found.end_ns, found.start_ns, bounds.end_ns);
        assert_in_range(llabs(found.end_ns - end_ns), 0, tight_ns + drift_ns + rounding_ns);
        now = bounds.end_ns + any_magnitude(30);
    }
}

TEST(work_that_always_starts_late_is_timed_by_its_end)
{
    const int64_t switch_ns = 300 * USEC, seen_after_ns = 5 * USEC;

    for (int ppm = -40; ppm <= 40; ppm += 20) {
        struct device_clock device = { 0, ppm };
        struct gpu_clock clock = { 0 };

        for (int64_t now = SEC; now < 60 * SEC; now += 5 * MSEC) {
            int64_t start_ns = now + switch_ns, end_ns = start_ns + 200 * USEC;
            struct span read = { reading_at(device, start_ns), reading_at(device, end_ns) };
            struct span bounds = { now, end_ns + seen_after_ns };

            assert_in_range(gpu_clock_convert(&clock, read, bounds).end_ns, end_ns, bounds.end_ns);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_offset_moves_only_as_far_as_the_bounds_require),
        cmocka_unit_test(a_span_longer_than_its_bounds_is_cut_to_them),
        property_test(drift_is_followed),
        cmocka_unit_test(work_that_always_starts_late_is_timed_by_its_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
