#include "daemon/backend/event_clock.h"
#include "base/clock.h"
#include "tests/test.h"

#define DAY (86400 * SEC)

/* An event is a pointer to its time on the device. */
static int elapsed(float *ms, void *from, void *to, struct reason *why)
{
    if (*(int64_t *)to < 0) {
        reason_set(why, "no such event");
        return -EIO;
    }
    *ms = (float)((double)(*(int64_t *)to - *(int64_t *)from) / MSEC);
    return 0;
}

static struct event_clock event_clock;
static int64_t storage[3];
static size_t stored;
static void *start, *end;
static struct reason why;

static int reset(void **state)
{
    (void)state;
    event_clock = (struct event_clock){ .elapsed = elapsed };
    start = end = NULL;
    stored = 0;
    return 0;
}

static void record(void **event, int64_t device_ns)
{
    if (!*event) {
        assert_true(stored < ARRAY_SIZE(storage));
        *event = &storage[stored++];
    }
    *(int64_t *)*event = device_ns;
}

/* The device's clock is 7 s ahead, and the host sees each end 1 us late. */
static void check_kernel(int64_t at, int64_t duration)
{
    struct span span, bounds = { at - 5 * USEC, at + duration + USEC };

    record(&start, 7 * SEC + at);
    record(&end, 7 * SEC + at + duration);
    assert_int_equal(event_clock_span(&event_clock, &start, &end, bounds, &span, &why), 0);
    assert_in_range(span.start_ns, bounds.start_ns, bounds.end_ns);
    assert_in_range(span.end_ns - span.start_ns, duration - 200, duration + 200);
}

TEST(durations_stay_exact_through_a_busy_day)
{
    for (int64_t at = SEC; at < DAY; at += 777 * MSEC)
        check_kernel(at, 20 * USEC);
}

TEST(durations_stay_exact_after_an_idle_day)
{
    check_kernel(SEC, 20 * USEC);
    check_kernel(DAY + 1234567, 20 * USEC);
}

TEST(one_event_gives_an_instant)
{
    struct span span;

    record(&end, 5);
    assert_int_equal(
        event_clock_span(&event_clock, &end, &end, (struct span){ 10, 20 }, &span, &why), 0);
    assert_int_equal(span.start_ns, 20);
    assert_int_equal(span.end_ns, 20);
}

TEST(a_drivers_error_is_passed_on)
{
    struct span span;

    record(&start, 5);
    record(&end, -1);
    assert_int_equal(event_clock_span(&event_clock, &start, &end, (struct span){ 0 }, &span, &why),
                     -EIO);
    assert_string_equal(why.text, "no such event");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(durations_stay_exact_through_a_busy_day, reset),
        cmocka_unit_test_setup(durations_stay_exact_after_an_idle_day, reset),
        cmocka_unit_test_setup(one_event_gives_an_instant, reset),
        cmocka_unit_test_setup(a_drivers_error_is_passed_on, reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
