/* The table of policies, and what the arbiter assumes of every policy in it. */
#include "core/policy/policy.h"

#include "tests/property.h"

TEST(each_policy_is_found_by_the_name_in_its_row)
{
    size_t i = 0;

    for (; policy_names[i]; i++) {
        assert_ptr_equal(policy_find(policy_names[i]), policy_table[i]);
        assert_true(strlen(policy_table[i]->description) > 0);
        assert_contains(POLICY_WORDS, policy_names[i]);
    }
    assert_null(policy_table[i]);
    assert_null(policy_find("arbite"));
}

PROPERTY(a_ranks_priority_is_in_range_and_does_not_depend_on_the_instant, 2000)
{
    const struct contract contract = { .period_ns = one_in(4) ? 0 : any_magnitude(40) };
    const struct policy_job job = { &contract, (int32_t)between(PRIORITY_MIN, PRIORITY_MAX),
                                    any_magnitude(60) };
    const struct policy_job later = { &contract, job.priority,
                                      job.deadline_ns + any_magnitude(60) };

    for (const struct policy *const *policy = policy_table; *policy; policy++) {
        int32_t priority = (*policy)->rank(&job).priority;

        assert_true(priority >= PRIORITY_MIN && priority <= PRIORITY_MAX);
        assert_int_equal((*policy)->rank(&later).priority, priority);
    }
}

PROPERTY(under_rm_the_shorter_of_any_two_periods_wins, 20000)
{
    const struct contract shorter = { .period_ns = any_magnitude(36) };
    const struct contract longer = { .period_ns = shorter.period_ns + any_magnitude(36) };
    const struct policy_job a = { &shorter, PRIORITY_MIN, NEVER }, b = { &longer, PRIORITY_MAX, 1 };

    assert_true(rank_compare(policy_rm.rank(&a), policy_rm.rank(&b)) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_policy_is_found_by_the_name_in_its_row),
        property_test(a_ranks_priority_is_in_range_and_does_not_depend_on_the_instant),
        property_test(under_rm_the_shorter_of_any_two_periods_wins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
