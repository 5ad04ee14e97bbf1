#include "base/spin.h"

#include <sched.h>

#include "tests/test.h"

static unsigned yields;

/* Replaces the C library's sched_yield(), to count the calls. */
int sched_yield(void)
{
    yields++;
    return 0;
}

/* The test passes in the current time, so the result does not depend on the machine's speed. */
TEST(a_spinner_yields_at_once_and_at_least_every_64_us)
{
    struct spinner spinner = { 0 };

    assert_true(spinner_pause(&spinner, clock_now()));
    assert_int_equal(yields, 1);
    for (unsigned round = 2; round < 100; round++) {
        spinner.crowded_until_ns = 0;
        assert_true(spinner_pause(&spinner, spinner.yielded_ns));
        assert_true(spinner_pause(&spinner, spinner.yielded_ns + 64 * USEC));
        assert_int_equal(yields, round);
    }
}

TEST(a_spinner_that_lost_a_time_slice_sleeps_for_a_while)
{
    struct spinner spinner = { .switches = -1 }; /* so it seems to have been switched out */

    spinner_pause(&spinner, clock_now() - 4 * MSEC);
    assert_false(spinner_pause(&spinner, spinner.yielded_ns));
    assert_true(spinner_pause(&spinner, spinner.yielded_ns + SEC));
}

TEST(on_a_shared_cpu_every_pause_yields_and_so_does_a_long_run_of_work)
{
    struct spinner spinner = { .shares_cpu = true };

    yields = 0;
    for (unsigned round = 1; round < 10; round++) {
        spinner.crowded_until_ns = 0;
        assert_true(spinner_pause(&spinner, spinner.yielded_ns));
        assert_int_equal(yields, round);
    }
    yields = 0;
    spinner_note_work(&spinner, spinner.yielded_ns + SHARED_CPU_TURN_NS - 1);
    assert_int_equal(yields, 0);
    spinner_note_work(&spinner, spinner.yielded_ns + SHARED_CPU_TURN_NS);
    assert_int_equal(yields, 1);
    spinner.shares_cpu = false;
    spinner_note_work(&spinner, spinner.yielded_ns + SEC);
    assert_int_equal(yields, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spinner_yields_at_once_and_at_least_every_64_us),
        cmocka_unit_test(a_spinner_that_lost_a_time_slice_sleeps_for_a_while),
        cmocka_unit_test(on_a_shared_cpu_every_pause_yields_and_so_does_a_long_run_of_work),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
