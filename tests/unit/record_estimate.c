#include <stdlib.h>

#include "client/lab/record/estimate.h"
#include "core/grant.h"
#include "tests/test.h"

#define RUN_OF(...) (&(Gpuarb__StepRun){ .kernel = "k", __VA_ARGS__ })
#define STEPS(...)                                                                                 \
    (&(Gpuarb__Note){ .steps = (Gpuarb__StepRun *[]){ __VA_ARGS__ },                               \
                      .n_steps = sizeof((void *[]){ __VA_ARGS__ }) / sizeof(void *) })
#define UPLOAD GPUARB__STEP_KIND__STEP_KIND_UPLOAD

static const Gpuarb__Device gpu = { .backend = "cuda", .cus = 100 };
static struct trace_step steps[ESTIMATED_STEPS_MAX];
static struct trace_receipt receipt;
static int64_t row[COLUMNS], usual_ns;

static int reset(void **state)
{
    (void)state;
    memset(row, 0, sizeof(row));
    row[COLUMN(OUTCOME)] = OUTCOME_OK;
    row[COLUMN(START_NS)] = SEC;
    usual_ns = 0;
    return 0;
}

static size_t estimate(const Gpuarb__Note *note, int64_t span_ns, unsigned cus)
{
    row[COLUMN(END_NS)] = SEC + span_ns;
    return estimate_steps(&(struct observation){ row, note, &gpu, cus }, &usual_ns, steps,
                          &receipt);
}

TEST(kernels_share_what_the_transfers_leave)
{
    const Gpuarb__Note *note = STEPS(RUN_OF(.kind = UPLOAD, .count = 1, .size = 45 * 198500),
                                     RUN_OF(.count = 4, .size = 1600, .threads = 256));

    assert_int_equal(estimate(note, MSEC, 100), 2);
    assert_true(steps[0].kind == TRACE_UPLOAD && steps[0].took_ns == 200 * USEC);
    assert_true(steps[1].count == 4 && steps[1].amount == 200 * USEC);
    assert_int_equal(steps[1].block_ns, 100 * USEC); /* two waves */
    assert_true(receipt.kernels_ns == 800 * USEC && receipt.transfers_ns == 200 * USEC);
}

TEST(timed_steps_keep_their_times)
{
    estimate(
        STEPS(RUN_OF(.count = 1, .took_ns = 900 * USEC), RUN_OF(.count = 2, .took_ns = 100 * USEC)),
        MSEC, 100);
    assert_true(steps[0].amount == 900 * USEC && steps[1].amount == 50 * USEC);
}

TEST(time_on_some_cus_or_while_held_is_not_solo_time)
{
    const Gpuarb__Note *note = STEPS(RUN_OF(.count = 1));

    estimate(note, MSEC, 25);
    assert_int_equal(steps->amount, 250 * USEC);
    row[COLUMN(USED_NS)] = MSEC;
    estimate(note, 5 * MSEC, 100);
    assert_true(steps->amount == MSEC && receipt.kernels_ns == MSEC);
}

TEST(a_fixed_job_takes_its_usual_time_unless_it_is_far_off)
{
    const Gpuarb__Note *note = STEPS(RUN_OF(.count = 1));

    estimate(note, MSEC, 100);
    estimate(note, 1200 * USEC, 100);
    assert_int_equal(steps->amount, 1200 * USEC);
    row[COLUMN(FLAGS)] = JOB_FLAG(FIXED);
    estimate(note, 1400 * USEC, 100);
    assert_true(steps->amount == 1200 * USEC && receipt.kernels_ns == 1400 * USEC);
    estimate(note, 3 * MSEC, 100);
    assert_int_equal(steps->amount, 3 * MSEC);
    row[COLUMN(OUTCOME)] = OUTCOME_SKIPPED;
    estimate(note, 0, 100);
    assert_int_equal(steps->amount, 1200 * USEC);
}

TEST(a_leases_gaps_are_shared_among_its_launches)
{
    row[COLUMN(LAUNCHES)] = 100;
    row[COLUMN(USED_NS)] = MSEC;
    row[COLUMN(GAPS_NS)] = 4 * MSEC;
    assert_int_equal(estimate(NULL, 5 * MSEC, 100), 1);
    assert_true(steps->count == 100 && steps->amount == 10 * USEC && steps->gap_ns == 40 * USEC);
    assert_int_equal(receipt.kernels_ns, MSEC);
}

TEST(rounding_stays_within_two_percent)
{
    for (int64_t ns = 1; ns < 1000 * SEC; ns += ns / 7 + 1) {
        estimate(STEPS(RUN_OF(.count = 1)), ns, 100);
        assert_true(llabs(steps->amount - ns) <= ns / 50);
    }
}

TEST(a_lease_is_as_many_launches_as_are_known)
{
    assert_int_equal(estimate(NULL, 2 * MSEC, 100), 1);
    assert_true(steps->count == 1 && steps->amount == 2 * MSEC && steps->block_ns == 2 * MSEC);
    row[COLUMN(LAUNCHES)] = 101;
    row[COLUMN(LONGEST_NS)] = MSEC;
    assert_int_equal(estimate(NULL, 2 * MSEC, 100), 2);
    assert_true(steps[0].amount == MSEC && steps[1].count == 100 && steps[1].amount == 10 * USEC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(kernels_share_what_the_transfers_leave, reset),
        cmocka_unit_test_setup(timed_steps_keep_their_times, reset),
        cmocka_unit_test_setup(time_on_some_cus_or_while_held_is_not_solo_time, reset),
        cmocka_unit_test_setup(a_fixed_job_takes_its_usual_time_unless_it_is_far_off, reset),
        cmocka_unit_test_setup(a_leases_gaps_are_shared_among_its_launches, reset),
        cmocka_unit_test_setup(rounding_stays_within_two_percent, reset),
        cmocka_unit_test_setup(a_lease_is_as_many_launches_as_are_known, reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
