/* Each of the doctor's checks passes on good measurements, and does not pass on bad ones. */
#include "base/clock.h"
#include "client/ctl/doctor/doctor.h"
#include "tests/test.h"

static void assert_finding(struct finding finding, enum verdict verdict, const char *words)
{
    assert_contains(finding.measured, words);
    assert_int_equal(finding.verdict, verdict);
    assert_int_equal(finding.advice != NULL, verdict >= VERDICT_WARNING);
}

TEST(a_closed_device_file_matters_only_if_the_daemon_has_no_gpu)
{
    const struct node_access closed = { .present = 2, .denied = 1, .first_denied = "/dev/kfd" };

    assert_finding(evaluate_access(&(struct node_access){ 0 }, false), VERDICT_ABSENT, "no GPU");
    assert_finding(evaluate_access(&(struct node_access){ .present = 2 }, true), VERDICT_OK,
                   "all 2");
    assert_finding(evaluate_access(&closed, true), VERDICT_OK, "cannot open /dev/kfd");
    assert_finding(evaluate_access(&closed, false), VERDICT_FAILED, "cannot open /dev/kfd");
    assert_contains(evaluate_access(&closed, false).advice, "render");
}

TEST(one_wrong_value_fails)
{
    assert_finding(evaluate_results(0, 9), VERDICT_OK, "0 of 9");
    assert_finding(evaluate_results(1, 9), VERDICT_FAILED, "1 of 9");
}

TEST(a_slow_round_trip_is_warned_of)
{
    assert_finding(evaluate_round_trip(50 * USEC, 15 * USEC), VERDICT_OK, "50.0 us submitted");
    assert_finding(evaluate_round_trip(50 * USEC, 3 * MSEC), VERDICT_WARNING, "3.00 ms prepared");
}

static struct finding timer(int64_t step_ns, int64_t timed_ns)
{
    return evaluate_timer(&(struct timer_evidence){ step_ns, 5 * MSEC, timed_ns });
}

TEST(a_coarse_or_skewed_timer_is_warned_of)
{
    assert_finding(timer(32, 5 * MSEC), VERDICT_OK, "steps of 32 ns");
    assert_finding(timer(MSEC, 5 * MSEC), VERDICT_WARNING, "steps of 1.00 ms");
    assert_finding(timer(0, 5 * MSEC), VERDICT_WARNING, "unknown");
    assert_finding(timer(32, 20 * MSEC), VERDICT_WARNING, "took 20.0 ms");
    assert_contains(timer(32, 1250 * USEC).advice, "GPUARB_AMD_TICK_NS");
}

/* The second job is released at 100. */
#define TRIAL(urgent_start, urgent_end, lower_start, lower_end, starts)                            \
    (&(struct doctor_trial){                                                                       \
        100, { urgent_start, urgent_end }, { lower_start, lower_end }, starts })

TEST(ordering_needs_lower_jobs_to_wait)
{
    assert_finding(evaluate_ordering(TRIAL(110, 150, 0, NEVER, 1)), VERDICT_OK, "started in 10 ns");
    assert_finding(evaluate_ordering(TRIAL(110, 150, 0, NEVER, 20)), VERDICT_FAILED,
                   "20 lower jobs");
    assert_finding(evaluate_ordering(TRIAL(500, 540, 0, 499, 0)), VERDICT_FAILED, "waited 400 ns");
    assert_finding(evaluate_ordering(TRIAL(110, 150, 0, 90, 0)), VERDICT_WARNING,
                   "missed each other");
}

TEST(only_a_pass_clears_a_failed_try)
{
    const struct finding passed = evaluate_ordering(TRIAL(110, 150, 0, NEVER, 0));
    const struct finding failed = evaluate_ordering(TRIAL(500, 540, 0, 499, 0));
    const struct finding unknown = evaluate_ordering(TRIAL(110, 150, 0, 90, 0));

    assert_finding(evaluate_retry(failed, passed), VERDICT_OK, "started in");
    assert_finding(evaluate_retry(failed, unknown), VERDICT_FAILED, "waited");
    assert_finding(evaluate_retry(unknown, failed), VERDICT_FAILED, "waited");
    assert_finding(evaluate_retry(unknown, passed), VERDICT_OK, "started in");
}

TEST(overtaking_needs_the_long_kernel_to_be_running)
{
    assert_finding(evaluate_priority(TRIAL(110, 120, 50, 500, 0)), VERDICT_OK, "took 20 ns");
    assert_finding(evaluate_priority(TRIAL(480, 490, 50, 500, 0)), VERDICT_WARNING, "took 390 ns");
    assert_finding(evaluate_priority(TRIAL(110, 120, 130, 500, 0)), VERDICT_WARNING, "missed");
    assert_finding(evaluate_side_by_side(TRIAL(110, 120, 50, 500, 0)), VERDICT_OK, "other half");
    assert_finding(evaluate_side_by_side(TRIAL(510, 520, 50, 500, 0)), VERDICT_WARNING,
                   "took 420 ns");
}

static const struct gpuarb_device nvidia = { .backend = "cuda", .cu_granule = 2 };
static const struct gpuarb_device cdna = { .backend = "hip", .cu_granule = 1 };
static const struct gpuarb_device rdna = { .backend = "hip", .cu_granule = 2 };

/* The masks are 0-3 and 4-7. The halves run on count ids each, from first and from second. */
static const struct cu_usage *halves(uint32_t first, uint32_t second, unsigned count)
{
    static struct cu_usage both[2];

    for (unsigned half = 0; half < 2; half++) {
        both[half] = (struct cu_usage){ .granted = cu_set_range(4 * half, 4), .id_count = count };
        for (unsigned i = 0; i < count; i++)
            both[half].ids[i] = (half ? second : first) + i;
    }
    return both;
}

TEST(masks_are_checked_by_id_or_on_amd_by_count)
{
    assert_finding(evaluate_masks(&nvidia, halves(0, 4, 4)), VERDICT_OK, "ran on 4 and 4");
    assert_finding(evaluate_masks(&nvidia, halves(0, 5, 4)), VERDICT_FAILED, "outside the mask");
    assert_finding(evaluate_masks(&nvidia, halves(0, UINT32_MAX, 1)), VERDICT_FAILED, "outside");
    assert_finding(evaluate_masks(&cdna, halves(2000, 64, 4)), VERDICT_OK, "ran on 4 and 4");
    assert_finding(evaluate_masks(&cdna, halves(2000, 64, 5)), VERDICT_FAILED, "ran on 5 and 5");
    assert_finding(evaluate_masks(&rdna, halves(32, 64, 2)), VERDICT_OK, "ran on 4 and 4");
    assert_finding(evaluate_masks(&rdna, halves(32, 64, 3)), VERDICT_FAILED, "ran on 6 and 6");
}

TEST(one_shared_cu_fails)
{
    assert_finding(evaluate_disjoint(halves(32, 36, 4)), VERDICT_OK, "had 0");
    assert_finding(evaluate_disjoint(halves(32, 35, 4)), VERDICT_FAILED, "had 1");
}

/* Urgent jobs that each take wait_ns, and come 500 us apart, beside a kernel that starts at 1 s. */
static struct preemption_evidence preempted(int64_t wait_ns, int64_t kernel_ns)
{
    struct preemption_evidence evidence = {
        .urgent = { 20 * MSEC, true, false, { "it outranks every other context" } },
        .lower = { 128 * USEC, true, true, { "a higher queue is open in another context" } },
    };
    const struct span kernel = { SEC, SEC + kernel_ns };

    for (int i = 0; i < PREEMPTION_TRIALS; i++) {
        int64_t release_ns = SEC + i * (wait_ns + 500 * USEC);

        evidence.trials[i] =
            (struct doctor_trial){ release_ns, { release_ns, release_ns + wait_ns }, kernel, 0 };
    }
    return evidence;
}

TEST(the_median_wait_decides_the_preemption_check)
{
    struct preemption_evidence evidence = preempted(350 * USEC, 100 * MSEC);

    evidence.trials[PREEMPTION_TRIALS / 2].urgent.end_ns += 30 * MSEC;
    assert_finding(evaluate_preemption(&evidence), VERDICT_OK, "waited 350 us");
    assert_finding(evaluate_preemption(&evidence), VERDICT_OK, "a slice of 128 us");

    evidence = preempted(1700 * USEC, 100 * MSEC);
    assert_finding(evaluate_preemption(&evidence), VERDICT_WARNING, "waited 1.70 ms");
    assert_contains(evaluate_preemption(&evidence).advice, "\"preemption\": false");
    evidence.urgent.preemptible = true;
    assert_contains(evaluate_preemption(&evidence).advice, "above priority 0");
}

TEST(jobs_that_missed_the_kernel_do_not_show_preemption)
{
    struct preemption_evidence evidence = preempted(20 * USEC, 2 * MSEC);

    assert_finding(evaluate_preemption(&evidence), VERDICT_WARNING, "missed each other");

    /* The first job waits for the whole kernel, and the others then have the GPU to themselves. */
    evidence = preempted(100 * MSEC, 100 * MSEC);
    for (int i = 1; i < PREEMPTION_TRIALS; i++)
        evidence.trials[i].urgent.end_ns = evidence.trials[i].release_ns + 20 * USEC;
    assert_finding(evaluate_preemption(&evidence), VERDICT_WARNING, "waited 100 ms");

    evidence = preempted(20 * USEC, 100 * MSEC);
    for (int i = 0; i < PREEMPTION_TRIALS; i++)
        evidence.trials[i].lower = (struct span){ 2 * SEC, 3 * SEC };
    assert_finding(evaluate_preemption(&evidence), VERDICT_WARNING, "missed each other");
}

#define PREEMPTION(...) evaluate_preemption(&(struct preemption_evidence){ __VA_ARGS__ })

TEST(a_slice_that_cannot_be_set_is_absent_and_a_withheld_one_is_warned_of)
{
    const struct doctor_slice top = { .settable = true,
                                      .reason = { "it outranks every other context" } };
    const struct doctor_slice mps = { .reason = { "under MPS" } };
    const struct doctor_slice starved = {
        .settable = true, .reason = { "a busy unmanaged process would starve it" }
    };
    const struct doctor_slice undrained = { .settable = true,
                                            .reason = { "work below the top ran on" } };

    assert_finding(PREEMPTION(.disabled = { "it is turned off" }), VERDICT_ABSENT,
                   "it is turned off");
    assert_finding(PREEMPTION(.disabled = { "" }), VERDICT_ABSENT, "too old");
    assert_finding(PREEMPTION(.urgent = mps, .lower = mps), VERDICT_ABSENT, "under MPS");
    assert_finding(PREEMPTION(.urgent = top, .lower = starved), VERDICT_WARNING, "unmanaged");
    assert_finding(PREEMPTION(.urgent = starved, .lower = starved), VERDICT_WARNING, "unmanaged");
    assert_finding(PREEMPTION(.urgent = top, .lower = undrained), VERDICT_WARNING, "ran on");
    assert_finding(PREEMPTION(.urgent = top, .no_second_worker = { "over quota" }), VERDICT_WARNING,
                   "unknown: over quota");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_closed_device_file_matters_only_if_the_daemon_has_no_gpu),
        cmocka_unit_test(one_wrong_value_fails),
        cmocka_unit_test(a_slow_round_trip_is_warned_of),
        cmocka_unit_test(a_coarse_or_skewed_timer_is_warned_of),
        cmocka_unit_test(ordering_needs_lower_jobs_to_wait),
        cmocka_unit_test(only_a_pass_clears_a_failed_try),
        cmocka_unit_test(overtaking_needs_the_long_kernel_to_be_running),
        cmocka_unit_test(masks_are_checked_by_id_or_on_amd_by_count),
        cmocka_unit_test(one_shared_cu_fails),
        cmocka_unit_test(the_median_wait_decides_the_preemption_check),
        cmocka_unit_test(jobs_that_missed_the_kernel_do_not_show_preemption),
        cmocka_unit_test(a_slice_that_cannot_be_set_is_absent_and_a_withheld_one_is_warned_of),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
