#include "base/clock.h"
#include "client/lab/playback/run.h"
#include "tests/test.h"

static struct summary summary_of(const struct trace_job *jobs, const struct job_result *results,
                                 size_t count)
{
    struct summary summary;
    struct reason why;

    assert_int_equal(summary_compute(&summary, jobs, results, count, &why), 0);
    return summary;
}

TEST(latency_counts_from_the_intended_release)
{
    struct trace_job jobs[200];
    struct job_result results[200];
    struct summary summary;

    /* Each is submitted 7 ns late, and the latencies are 200, 199, ..., 1 ms. */
    for (int i = 0; i < 200; i++) {
        jobs[i] = (struct trace_job){ .release_ns = SEC + i * MSEC };
        results[i] = (struct job_result){ .release_ns = jobs[i].release_ns,
                                          .submit_ns = jobs[i].release_ns + 7,
                                          .end_ns = SEC + 200 * MSEC,
                                          .outcome = GPUARB_OK };
    }
    summary = summary_of(jobs, results, 200);
    assert_int_equal(summary.latency.p50_ns, 100 * MSEC);
    assert_int_equal(summary.latency.p99_ns, 198 * MSEC);
    assert_int_equal(summary.latency.max_ns, 200 * MSEC);
    assert_int_equal(summary.lag.max_ns, 7);
    assert_float_equal(summary.jobs_per_s, 1000, 0.001);
    assert_false(summary.has_deadlines);
}

TEST(only_finished_jobs_have_a_latency_and_skipped_ones_miss)
{
    const struct trace_job jobs[4] = { { .deadline_ns = 5 } };
    const struct job_result results[4] = {
        { .end_ns = SEC, .outcome = GPUARB_LATE },
        { .outcome = GPUARB_SKIPPED, .submit_ns = 3 },
        { .end_ns = 9 * SEC, .outcome = GPUARB_FAILED },
        { .end_ns = 2 * SEC, .outcome = GPUARB_OK, .submit_ns = SEC, .held_back = true },
    };
    struct summary summary = summary_of(jobs, results, 4);

    assert_int_equal(summary.misses, 2);
    assert_int_equal(summary.latency.samples, 2);
    assert_int_equal(summary.latency.max_ns, 2 * SEC);
    assert_int_equal(summary.held_back, 1);
    assert_int_equal(summary.lag.max_ns, 3);
    assert_float_equal(summary.jobs_per_s, 1, 0.001);
    assert_true(summary.has_deadlines);
    assert_int_equal(summary_of(jobs, results, 0).latency.samples, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(latency_counts_from_the_intended_release),
        cmocka_unit_test(only_finished_jobs_have_a_latency_and_skipped_ones_miss),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
