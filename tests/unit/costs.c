#include "core/pacing/costs.h"
#include "base/clock.h"
#include "tests/test.h"

static struct costs costs;

static void forget_all(void)
{
    memset(&costs, 0, sizeof(costs));
}

static struct work_key key(uint64_t shape, uint64_t detail)
{
    return (struct work_key){ shape, detail };
}

TEST(one_sample_gives_an_estimate_for_that_work_alone)
{
    forget_all();
    assert_int_equal(costs_estimate(&costs, key(0, 0)), UNMEASURED);
    costs_learn(&costs, key(1, 1), 20 * USEC);
    assert_int_equal(costs_estimate(&costs, key(1, 1)), 20 * USEC);
    assert_int_equal(costs_estimate(&costs, key(1, 2)), UNMEASURED);
    assert_int_equal(costs_estimate(&costs, key(2, 1)), UNMEASURED);
}

TEST(work_too_short_to_time_still_counts_as_measured)
{
    forget_all();
    costs_learn(&costs, key(1, 1), 0);
    assert_int_not_equal(costs_estimate(&costs, key(1, 1)), UNMEASURED);
}

TEST(it_takes_two_samples_to_raise_an_estimate_and_one_to_lower_it)
{
    forget_all();
    costs_learn(&costs, key(1, 1), 20 * USEC);
    costs_learn(&costs, key(1, 1), 900 * USEC);
    assert_int_equal(costs_estimate(&costs, key(1, 1)), 20 * USEC);
    costs_learn(&costs, key(1, 1), 800 * USEC);
    assert_int_equal(costs_estimate(&costs, key(1, 1)), 800 * USEC);
    costs_learn(&costs, key(1, 1), 10 * USEC);
    assert_int_equal(costs_estimate(&costs, key(1, 1)), 10 * USEC);
}

TEST(new_arguments_get_an_estimate_only_while_others_agree)
{
    forget_all();
    for (int i = 0; i < 10; i++)
        costs_learn(&costs, key(1, 1), 100 * USEC);
    assert_int_equal(costs_estimate(&costs, key(1, 99)), UNMEASURED);
    for (uint64_t detail = 2; detail <= COST_HISTORY; detail++)
        costs_learn(&costs, key(1, detail), 110 * USEC);
    assert_int_equal(costs_estimate(&costs, key(1, 99)), 110 * USEC);
    costs_learn(&costs, key(1, 50), 10 * MSEC);
    assert_int_equal(costs_estimate(&costs, key(1, 99)), UNMEASURED);
}

static int count_samples(int launches)
{
    int samples = 0;

    while (launches--) {
        if (costs_wants_sample(&costs, key(1, 1))) {
            costs_learn(&costs, key(1, 1), USEC);
            samples++;
        }
    }
    return samples;
}

TEST(the_first_launches_are_timed_and_then_a_trickle)
{
    forget_all();
    assert_int_equal(count_samples(2), 2);
    assert_in_range(count_samples(10000), 10, 500);
}

TEST(a_full_table_forgets_only_the_unused)
{
    forget_all();
    costs_learn(&costs, key(1, 0), USEC);
    costs_learn(&costs, key(2, 0), USEC);
    for (uint64_t shape = 3; shape < 8 * COST_SETS * COST_WAYS; shape++) {
        costs_learn(&costs, key(shape, 0), MSEC);
        assert_int_equal(costs_estimate(&costs, key(1, 0)), USEC);
    }
    assert_int_equal(costs_estimate(&costs, key(2, 0)), UNMEASURED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_sample_gives_an_estimate_for_that_work_alone),
        cmocka_unit_test(work_too_short_to_time_still_counts_as_measured),
        cmocka_unit_test(it_takes_two_samples_to_raise_an_estimate_and_one_to_lower_it),
        cmocka_unit_test(new_arguments_get_an_estimate_only_while_others_agree),
        cmocka_unit_test(the_first_launches_are_timed_and_then_a_trickle),
        cmocka_unit_test(a_full_table_forgets_only_the_unused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
