#include "base/clock.h"
#include "client/lab/playback/run.h"
#include "tests/test.h"

static struct summary summary_of(struct job_result *results, size_t count, int64_t deadline_ns)
{
    const struct trace_series series = { .terms.deadline_ns = deadline_ns };
    const struct replay_plan plan = { .trace.queues = &(struct trace_queue){ .name = "a" } };
    struct queue_result queue = { results, count,
                                  .latencies.times = (struct tallied_time[200]){ { 0 } } };

    for (size_t i = 0; i < count; i++)
        results[i].series = &series;
    run_summarize(&plan, &queue);
    return queue.summary;
}

TEST(latency_counts_from_the_intended_release)
{
    struct job_result results[200];
    struct summary summary;

    /* Each is submitted 7 ns late, and the latencies are 200, 199, ..., 1 ms. */
    for (int i = 0; i < 200; i++) {
        results[i] = (struct job_result){ .release_ns = SEC + i * MSEC,
                                          .submit_ns = SEC + i * MSEC + 7,
                                          .end_ns = SEC + 200 * MSEC,
                                          .outcome = GPUARB_OK };
    }
    summary = summary_of(results, 200, 0);
    assert_int_equal(summary.latency.p50_ns, 100 * MSEC);
    assert_int_equal(summary.latency.p99_ns, 198 * MSEC);
    assert_int_equal(summary.latency.max_ns, 200 * MSEC);
    assert_int_equal(summary.lag.max_ns, 7);
    assert_float_equal(summary.jobs_per_s, 1000, 0.001);
    assert_false(summary.has_deadlines);
}

TEST(only_finished_jobs_have_a_latency_and_skipped_ones_miss)
{
    struct job_result results[4] = {
        { .end_ns = SEC, .outcome = GPUARB_LATE },
        { .outcome = GPUARB_SKIPPED, .submit_ns = 3 },
        { .end_ns = 9 * SEC, .outcome = GPUARB_FAILED },
        { .end_ns = 2 * SEC, .outcome = GPUARB_OK, .submit_ns = SEC, .held_back = true },
    };
    struct summary summary = summary_of(results, 4, 5);

    assert_int_equal(summary.misses, 2);
    assert_int_equal(summary.latency.samples, 2);
    assert_int_equal(summary.latency.max_ns, 2 * SEC);
    assert_int_equal(summary.held_back, 1);
    assert_int_equal(summary.lag.max_ns, 3);
    assert_float_equal(summary.jobs_per_s, 1, 0.001);
    assert_true(summary.has_deadlines);
    assert_int_equal(summary_of(results, 0, 0).latency.samples, 0);
}

TEST(throughput_counts_the_time_in_which_jobs_were_skipped)
{
    struct job_result results[2] = {
        { .end_ns = MSEC, .outcome = GPUARB_OK },
        { .release_ns = 2 * SEC, .outcome = GPUARB_SKIPPED },
    };

    assert_float_equal(summary_of(results, 2, 5).jobs_per_s, 0.5, 0.001);
}

TEST(a_tally_gives_exact_quantiles_and_keeps_each_time_once)
{
    static struct tallied_time room[50000];
    struct time_tally tally = { .times = room };
    struct quantiles found;

    for (int64_t i = 0; i < 50000; i++)
        time_tally_add(&tally, 1 + i * 7 % 1000);
    found = quantiles_of_tally(&tally);
    assert_int_equal(found.p50_ns, 500);
    assert_int_equal(found.p99_ns, 990);
    assert_int_equal(found.max_ns, 1000);
    assert_int_equal(room[10000].count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(latency_counts_from_the_intended_release),
        cmocka_unit_test(only_finished_jobs_have_a_latency_and_skipped_ones_miss),
        cmocka_unit_test(throughput_counts_the_time_in_which_jobs_were_skipped),
        cmocka_unit_test(a_tally_gives_exact_quantiles_and_keeps_each_time_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
