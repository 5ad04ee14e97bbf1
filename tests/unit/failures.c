#include "daemon/connection/failures.h"
#include "tests/property.h"

enum {
    JOB_COUNT = 30000,
    SURELY_KEPT = 1000, /* this many of the latest job numbers must be remembered */
    DISORDER = 50,      /* jobs end up to this many places out of the order of their numbers */
};

TEST(a_job_that_is_not_among_the_failures_ran)
{
    struct failures failures = { 0 };

    assert_int_equal(failures_recall(&failures, 1), OUTCOME_OK);
    failures_add(&failures, 2, OUTCOME_SKIPPED);
    assert_int_equal(failures_recall(&failures, 1), OUTCOME_OK);
    assert_int_equal(failures_recall(&failures, 2), OUTCOME_SKIPPED);
    failures_clear(&failures);
}

PROPERTY(old_outcomes_are_forgotten_but_never_mistaken, 10)
{
    enum outcome failed[JOB_COUNT + DISORDER] = { OUTCOME_NONE };
    struct failures failures = { 0 };

    for (size_t step = 1; step < JOB_COUNT; step++) {
        size_t number = step + below(DISORDER);

        if (!failed[number]) {
            failed[number] = (enum outcome)between(OUTCOME_SKIPPED, OUTCOME_FAILED);
            failures_add(&failures, number, failed[number]);
        }
    }
    assert_int_equal(failures_recall(&failures, 1), OUTCOME_NONE);
    for (size_t number = 1; number < ARRAY_SIZE(failed); number++) {
        enum outcome recalled = failures_recall(&failures, number);

        if (recalled != OUTCOME_NONE || number > JOB_COUNT - SURELY_KEPT)
            assert_int_equal(recalled, failed[number] ? failed[number] : OUTCOME_OK);
    }
    failures_clear(&failures);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_is_not_among_the_failures_ran),
        property_test(old_outcomes_are_forgotten_but_never_mistaken),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
