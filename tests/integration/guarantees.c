/*
 * Tests reservations, shares and periods on a real daemon. The assertions hold however slow the
 * machine is; the simulator's tests check the exact figures.
 */
#include <stdlib.h>

#include "tests/integration/leasing.h"

static gpuarb_job hold_at(int32_t priority, uint32_t flags)
{
    return start_blocker(
        me, open_queue(me, CONTRACT(.name = "blocker", .priority = priority, .flags = flags)), 0);
}

TEST(wrong_terms_are_refused_by_name)
{
    assert_refused(try_queue(me->client, CONTRACT(.budget_ns = MSEC)), -EINVAL, "needs a period");
    assert_refused(try_queue(me->client, CONTRACT(.period_ns = -1)), -EINVAL, "period");
    assert_refused(try_queue(me->client, CONTRACT(.period_ns = 1)), -ERANGE, "period");
    assert_refused(try_queue(me->client, CONTRACT(.period_ns = INT64_MAX)), -ERANGE, "period");
    assert_refused(try_queue(me->client, CONTRACT(.period_ns = SEC, .budget_ns = -1)), -EINVAL,
                   "budget");
    assert_refused(try_queue(me->client, CONTRACT(.period_ns = SEC, .budget_ns = INT64_MAX)),
                   -ERANGE, "budget");
    assert_refused(try_queue(me->client, CONTRACT(.weight = 10001)), -ERANGE, "weight");
    assert_refused(try_queue(me->client, CONTRACT(.cap = 101)), -ERANGE, "cap");
    assert_refused(try_queue(me->client, CONTRACT(.flags = GPUARB_EXCLUSIVE)), -EINVAL,
                   "exclusive needs");
    assert_int_equal(daemon_status(&shared_daemon)->n_queues, 1);
}

TEST(admission_says_what_would_fit)
{
    gpuarb_queue first =
        open_queue(me, CONTRACT(.name = "first", .period_ns = 10 * MSEC, .budget_ns = 5 * MSEC));
    struct gpuarb_contract second =
        *CONTRACT(.name = "second", .period_ns = 10 * MSEC, .budget_ns = 4 * MSEC);

    assert_int_equal(daemon_status(&shared_daemon)->max_blocking_ns, 2 * MSEC);
    assert_refused(try_queue(me->client, &second), -EBUSY, "queue \"second\"");
    assert_contains(gpuarb_error(), "1.00 ms short");
    assert_contains(gpuarb_error(), "3.00 ms would fit");
    assert_null(strstr(gpuarb_error(), "first")); /* that queue could belong to another tenant */

    second.budget_ns = 3 * MSEC;
    assert_ok(try_queue(me->client, &second));
    assert_refused(try_queue(me->client, &second), -EBUSY, "nothing would fit");
    assert_ok(gpuarb_queue_close(me->client, first));
    assert_ok(try_queue(me->client, &second));
}

TEST(a_reservation_passes_a_higher_priority)
{
    gpuarb_queue reserved =
        open_queue(me, CONTRACT(.priority = -50, .period_ns = 60 * SEC, .budget_ns = 30 * SEC));
    gpuarb_job blocker = hold_at(99, 0), plain = submit(me, me->queue, STEPS(APPEND(me, 2)), NULL);

    expect(me, submit(me, reserved, STEPS(APPEND(me, 1)), NULL), GPUARB_OK);
    expect_pending(me, plain);
    release_blocker(me, 0);
    expect(me, blocker, GPUARB_OK);
    expect(me, plain, GPUARB_OK);
    assert_string_equal(log_text(me), "1 2");
    assert_int_equal(queue_status(&shared_daemon, reserved)->overruns, 0);
}

TEST(an_overrunner_drops_to_its_priority)
{
    gpuarb_queue greedy = open_queue(me, CONTRACT(.period_ns = 60 * SEC, .budget_ns = 3 * MSEC));
    gpuarb_job job;

    job = submit(me, greedy, STEPS(BLOCKER(me, 1), NOOP), NULL);
    await_true(queue_status(&shared_daemon, greedy)->overruns == 1);
    release_blocker(me, 1);
    expect(me, job, GPUARB_OK); /* with no rival, the overrunning job still finishes */

    hold_at(1, 0);
    job = submit(me, greedy, STEPS(NOOP), NULL);
    assert_int_equal(gpuarb_wait(me->client, job, 20 * MSEC, NULL), -ETIMEDOUT);
    release_blocker(me, 0);
    assert_string_equal(expect(me, job, GPUARB_OK).held_by, "blocker");
}

TEST(a_launch_that_endangers_reservations_is_logged_once)
{
    gpuarb_queue slow = open_queue(me, CONTRACT(.name = "slow"));

    /* A worker that is starved of CPU may at first measure the kernels as shorter than they are. */
    await_true((expect(me, submit_spins(me, slow, 4, 5 * MSEC), GPUARB_OK),
                queue_status(&shared_daemon, slow)->longest_launch_ns > 2 * MSEC));
    assert_int_equal(times_logged(&shared_daemon, "queue \"slow\""), 0);
    open_queue(me, CONTRACT(.period_ns = SEC, .budget_ns = MSEC));
    await_true((expect(me, submit_spins(me, slow, 4, 5 * MSEC), GPUARB_OK),
                times_logged(&shared_daemon, "queue \"slow\"")));
    expect(me, submit_spins(me, slow, 4, 5 * MSEC), GPUARB_OK);
    assert_int_equal(times_logged(&shared_daemon, "queue \"slow\""), 1);
}

TEST(a_lone_reservations_own_long_launch_endangers_nobody)
{
    gpuarb_queue own = open_queue(me, LEASED(.name = "own", .period_ns = SEC, .budget_ns = MSEC));
    gpuarb_job job = begin_lease(me->client, own);

    sleep_until(clock_now() + 5 * MSEC);
    end_lease(me, job, GPUARB_OK);
    assert_true(queue_status(&shared_daemon, own)->longest_launch_ns > 2 * MSEC);
    assert_int_equal(times_logged(&shared_daemon, "queue \"own\""), 0);
}

TEST(weights_divide_time_whatever_the_kernels_lengths)
{
    gpuarb_queue heavy = open_queue(me, CONTRACT(.weight = 300)), light = me->queue;

    hold_at(99, 0);
    submit_spins(me, light, 4000, MSEC);
    submit_spins(me, heavy, 16000, 250 * USEC);
    release_blocker(me, 0);
    await_true(has_had_about(&shared_daemon, heavy, 3, light));
}

TEST(a_capped_queue_stops_and_lower_ones_run)
{
    gpuarb_queue capped = open_queue(me, CONTRACT(.priority = 10, .cap = 1));
    gpuarb_job job = submit_spins(me, capped, 2000, MSEC);

    await_true(strcmp(queue_status(&shared_daemon, capped)->stopped, "capped") == 0);
    assert_working(me);
    expect_pending(me, job);
    assert_in_range(queue_status(&shared_daemon, capped)->used_ns, 1, SEC);
    assert_ok(gpuarb_cancel(me->client, job));
    expect(me, job, GPUARB_CANCELLED);
}

TEST(overlap_lets_lower_work_run_beside)
{
    gpuarb_job blocker = hold_at(10, GPUARB_OVERLAP);

    run(me, STEPS(APPEND(me, 1)));
    expect_pending(me, blocker);
    release_blocker(me, 0);
    expect(me, blocker, GPUARB_OK);
}

TEST(a_period_holds_back_a_kernel_that_would_be_in_the_way)
{
    const int64_t period = 400 * MSEC, kernel = 100 * MSEC;
    gpuarb_queue periodic = open_queue(me, CONTRACT(.priority = 10, .period_ns = period));
    int64_t expected;

    /* Lets the worker measure the kernel. */
    expect(me, submit_spins(me, me->queue, 2, kernel), GPUARB_OK);
    expected = expect(me, submit(me, periodic, STEPS(NOOP), NULL), GPUARB_OK).release_ns + period;
    sleep_until(expected - kernel / 2);

    /* The expected periodic job is never submitted, and the kernel starts once it is overdue. */
    assert_true(expect(me, submit_spins(me, me->queue, 1, kernel), GPUARB_OK).start_ns > expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(wrong_terms_are_refused_by_name),
        SESSION_TEST(admission_says_what_would_fit),
        SESSION_TEST(a_reservation_passes_a_higher_priority),
        SESSION_TEST(an_overrunner_drops_to_its_priority),
        SESSION_TEST(a_launch_that_endangers_reservations_is_logged_once),
        SESSION_TEST(a_lone_reservations_own_long_launch_endangers_nobody),
        SESSION_TEST(weights_divide_time_whatever_the_kernels_lengths),
        SESSION_TEST(a_capped_queue_stops_and_lower_ones_run),
        SESSION_TEST(overlap_lets_lower_work_run_beside),
        SESSION_TEST(a_period_holds_back_a_kernel_that_would_be_in_the_way),
    };

    return run_with_daemon(tests, "{\"cpu\": {\"cus\": 4}, \"max_blocking\": \"2ms\"}");
}
