/* Absolute deadlines, for hosted jobs and for leases. */
#include "tests/integration/leasing.h"

TEST(a_job_is_due_at_the_instant_that_it_gives)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.deadline_ns = 1));
    const struct gpuarb_job_options *options = OPTIONS(.deadline_at_ns = clock_now() + 60 * SEC);
    gpuarb_prepared prepared;
    gpuarb_job job = submit(me, queue, STEPS(NOOP), options);

    assert_int_equal(expect(me, job, GPUARB_OK).deadline_ns, options->deadline_at_ns);
    assert_ok(gpuarb_prepare(me->client, queue, STEPS(NOOP), &prepared));
    assert_ok(gpuarb_start(me->client, prepared, options, &job));
    assert_int_equal(expect(me, job, GPUARB_OK).deadline_ns, options->deadline_at_ns);
}

TEST(a_job_whose_instant_has_passed_is_late_or_skipped)
{
    gpuarb_queue skipping = open_queue(me, CONTRACT(.flags = GPUARB_SKIP_LATE));
    const int64_t instants[] = { clock_now() - MSEC, 1, -SEC, INT64_MIN };

    for (size_t i = 0; i < ARRAY_SIZE(instants); i++) {
        const struct gpuarb_job_options *options = OPTIONS(.deadline_at_ns = instants[i]);
        gpuarb_job job = submit(me, me->queue, STEPS(NOOP), options);

        assert_int_equal(expect(me, job, GPUARB_LATE).deadline_ns, MAX(instants[i], 1));
        expect(me, submit(me, skipping, STEPS(APPEND(me, 1)), options), GPUARB_SKIPPED);
    }
    assert_string_equal(log_text(me), "");
}

static struct gpuarb_receipt lease_until(gpuarb_queue queue, int64_t instant,
                                         enum gpuarb_outcome outcome)
{
    gpuarb_job job;

    assert_ok(
        gpuarb_lease_begin(me->client, queue, LEASE(.deadline_at_ns = instant), TIMEOUT_NS, &job));
    return end_lease(me, job, outcome);
}

TEST(a_lease_is_due_at_the_instant_that_it_gives)
{
    gpuarb_queue queue = open_queue(me, LEASED(.deadline_ns = 1));
    int64_t now = clock_now();

    assert_int_equal(lease_until(queue, now + 60 * SEC, GPUARB_OK).deadline_ns, now + 60 * SEC);
    assert_int_equal(lease_until(queue, now, GPUARB_LATE).deadline_ns, now);
    lease_until(queue, INT64_MIN, GPUARB_LATE);
}

TEST(a_lease_whose_instant_has_passed_is_skipped_even_on_an_idle_device)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.flags = GPUARB_LEASED | GPUARB_SKIP_LATE));
    gpuarb_job job;

    lease_until(queue, clock_now() + 60 * SEC, GPUARB_OK); /* the queue now has a pregrant */
    assert_refused(gpuarb_lease_begin(me->client, queue, LEASE(.deadline_at_ns = clock_now()),
                                      TIMEOUT_NS, &job),
                   -ETIME, "had not started by its deadline");
}

TEST(two_deadlines_and_an_instant_of_another_clock_are_refused)
{
    gpuarb_queue leased = open_queue(me, LEASED());
    int64_t wall_ns = time(NULL) * SEC;
    gpuarb_job job;

    assert_refused(gpuarb_submit(me->client, me->queue, STEPS(NOOP),
                                 OPTIONS(.deadline_ns = SEC, .deadline_at_ns = SEC), NULL),
                   -EINVAL, "not both");
    assert_refused(gpuarb_lease_begin(me->client, leased,
                                      LEASE(.deadline_ns = SEC, .deadline_at_ns = SEC), 0, &job),
                   -EINVAL, "not both");
    assert_refused(
        gpuarb_submit(me->client, me->queue, STEPS(NOOP), OPTIONS(.deadline_at_ns = wall_ns), NULL),
        -ERANGE, "CLOCK_MONOTONIC");
    assert_refused(
        gpuarb_lease_begin(me->client, leased, LEASE(.deadline_at_ns = wall_ns), 0, &job), -ERANGE,
        "CLOCK_MONOTONIC");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(a_job_is_due_at_the_instant_that_it_gives),
        SESSION_TEST(a_job_whose_instant_has_passed_is_late_or_skipped),
        SESSION_TEST(a_lease_is_due_at_the_instant_that_it_gives),
        SESSION_TEST(a_lease_whose_instant_has_passed_is_skipped_even_on_an_idle_device),
        SESSION_TEST(two_deadlines_and_an_instant_of_another_clock_are_refused),
    };

    return run_on_cpu(tests, NULL);
}
