/*
 * Tests the order in which jobs run. A blocker at the top priority holds every job back while a
 * test submits them. Each job then appends a tag to the log, which shows the order.
 */
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

static gpuarb_job hold_everything(void)
{
    return start_blocker(me, open_queue(me, CONTRACT(.name = "blocker", .priority = 99)), 0);
}

static gpuarb_job append(gpuarb_queue queue, uint32_t tag, const struct gpuarb_job_options *options)
{
    return submit(me, queue, STEPS(APPEND(me, tag)), options);
}

/* Releases the blocker, and collects this many receipts, including the blocker's. */
static void release_and_collect(unsigned jobs)
{
    release_blocker(me, 0);
    while (jobs--)
        expect(me, GPUARB_ANY_JOB, GPUARB_OK);
}

TEST(higher_priority_goes_first)
{
    const int32_t priorities[] = { 0, -99, 50, 1, -1, 98 };
    const uint32_t ranks[] = { 4, 6, 2, 3, 5, 1 };

    hold_everything();
    for (size_t i = 0; i < ARRAY_SIZE(ranks); i++)
        append(open_queue(me, CONTRACT(.priority = priorities[i])), ranks[i], NULL);
    release_and_collect(7);
    assert_string_equal(log_text(me), "1 2 3 4 5 6");
}

TEST(a_held_job_learns_who_held_it)
{
    gpuarb_job blocker = hold_everything(), job = append(me->queue, 1, NULL);
    struct gpuarb_receipt holder, held;

    expect_pending(me, job);
    release_blocker(me, 0);
    holder = expect(me, blocker, GPUARB_OK);
    held = expect(me, job, GPUARB_OK);
    assert_true(held.start_ns > holder.end_ns);
    assert_string_equal(held.held_by, "blocker");
    assert_in_range(held.held_ns, 1, held.grant_ns - held.release_ns);
    assert_int_equal(holder.held_ns, 0);
}

TEST(priority_holds_across_workers)
{
    struct session other;
    uint64_t worker = queue_status(&shared_daemon, me->queue)->worker;
    gpuarb_job blocker, job;

    session_open(&other, &shared_daemon, GPUARB_ISOLATED);
    assert_int_not_equal(queue_status(&shared_daemon, other.queue)->worker, worker);
    blocker = hold_everything();
    job = submit(&other, other.queue, STEPS(APPEND(&other, 1)), NULL);
    expect_pending(&other, job);
    release_blocker(me, 0);
    assert_true(expect(me, blocker, GPUARB_OK).end_ns < expect(&other, job, GPUARB_OK).start_ns);
    session_close(&other);
}

TEST(an_urgent_job_comes_between_a_lower_jobs_kernels)
{
    gpuarb_queue urgent = open_queue(me, CONTRACT(.priority = 50));

    submit(me, me->queue, STEPS(BLOCKER(me, 0), APPEND(me, 2)), NULL);
    await_blocker(me, 0);
    submit(me, urgent, STEPS(BLOCKER(me, 1), APPEND(me, 1)), NULL);
    await_blocker(me, 1);
    release_blocker(me, 0);
    assert_int_equal(gpuarb_wait(me->client, GPUARB_ANY_JOB, 20 * MSEC, NULL), -ETIMEDOUT);
    release_blocker(me, 1);
    release_and_collect(2);
    assert_string_equal(log_text(me), "1 2");
}

TEST(a_job_may_have_its_own_priority)
{
    gpuarb_queue high = open_queue(me, CONTRACT(.priority = 10));
    gpuarb_queue middle = open_queue(me, CONTRACT(.priority = 5));

    hold_everything();
    append(high, 3, OPTIONS(.flags = GPUARB_OWN_PRIORITY, .priority = 0));
    append(middle, 2, NULL);
    append(me->queue, 1, OPTIONS(.priority = 20));
    release_and_collect(4);
    assert_string_equal(log_text(me), "1 2 3");
}

TEST(equals_go_by_deadline_then_release)
{
    hold_everything();
    append(open_queue(me, NULL), 4, NULL);
    append(open_queue(me, CONTRACT(.deadline_ns = 300 * SEC)), 3, NULL);
    append(open_queue(me, NULL), 5, NULL);
    append(open_queue(me, CONTRACT(.deadline_ns = 200 * SEC)), 2, NULL);
    append(open_queue(me, CONTRACT(.deadline_ns = 400 * SEC)), 1,
           OPTIONS(.deadline_ns = 100 * SEC));
    append(open_queue(me, CONTRACT(.priority = -1, .deadline_ns = 50 * SEC)), 6, NULL);
    release_and_collect(7);
    assert_string_equal(log_text(me), "1 2 3 4 5 6");
}

TEST(only_an_out_of_order_queue_reorders)
{
    gpuarb_queue any_order = open_queue(me, CONTRACT(.flags = GPUARB_OUT_OF_ORDER, .priority = 10));

    hold_everything();
    append(me->queue, 4, NULL);
    append(me->queue, 5, OPTIONS(.priority = 5));
    append(any_order, 3, NULL);
    append(any_order, 2, OPTIONS(.priority = 20));
    append(any_order, 1, OPTIONS(.priority = 30));
    release_and_collect(6);
    assert_string_equal(log_text(me), "1 2 3 4 5");
}

TEST(an_out_of_order_queue_copies_while_its_kernel_runs)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.flags = GPUARB_OUT_OF_ORDER));
    gpuarb_buffer in, out, device = device_buffer(me, 8 * MIB);
    uint8_t *source = host_buffer(me, 8 * MIB, &in), *result = host_buffer(me, 8 * MIB, &out);
    gpuarb_job kernel = start_blocker(me, queue, 0), upload, download;

    memset(source, 0x3c, 8 * MIB);
    upload =
        submit(me, queue, STEPS(GPUARB_COPY(.to = device, .from = in, .bytes = 8 * MIB)), NULL);
    download = submit(me, queue, STEPS(GPUARB_COPY(.to = out, .from = device, .bytes = 8 * MIB)),
                      OPTIONS(AFTER(upload)));
    expect(me, download, GPUARB_OK);
    assert_int_equal(memcmp(result, source, 8 * MIB), 0);
    expect_pending(me, kernel);
    release_and_collect(2);
    await_true(worker_status(&shared_daemon, queue)->transfer_streams > 0);
}

TEST(a_late_job_runs_or_is_skipped_as_its_queue_says)
{
    gpuarb_queue runs = open_queue(me, CONTRACT(.deadline_ns = MSEC));
    gpuarb_queue skips = open_queue(me, CONTRACT(.flags = GPUARB_SKIP_LATE, .deadline_ns = MSEC));
    gpuarb_job late, skipped;
    struct gpuarb_receipt receipt;

    hold_everything();
    late = append(runs, 1, NULL);
    skipped = append(skips, 0, NULL);
    append(skips, 2, OPTIONS(.deadline_ns = 100 * SEC));
    receipt = expect(me, skipped, GPUARB_SKIPPED); /* skipped before the release */
    assert_int_equal(receipt.start_ns, 0);
    release_blocker(me, 0);
    receipt = expect(me, late, GPUARB_LATE);
    assert_true(receipt.end_ns > receipt.deadline_ns);
    release_and_collect(2);
    assert_string_equal(log_text(me), "1 2");
}

TEST(a_started_job_is_not_skipped)
{
    gpuarb_queue skips =
        open_queue(me, CONTRACT(.flags = GPUARB_SKIP_LATE, .deadline_ns = 500 * MSEC));
    gpuarb_job job = submit(me, skips, STEPS(BLOCKER(me, 0), APPEND(me, 1)), NULL);

    assert_int_equal(gpuarb_wait(me->client, job, 550 * MSEC, NULL), -ETIMEDOUT);
    release_blocker(me, 0);
    expect(me, job, GPUARB_LATE);
    assert_string_equal(log_text(me), "1");
}

TEST(held_and_waiting_jobs_are_cancelled_at_once)
{
    gpuarb_job held, waiting;

    hold_everything();
    held = append(me->queue, 0, NULL);
    append(me->queue, 1, NULL);
    waiting = append(me->queue, 0, NULL);
    append(me->queue, 2, NULL);
    assert_ok(gpuarb_cancel(me->client, waiting));
    assert_ok(gpuarb_cancel(me->client, held));
    assert_int_equal(expect(me, waiting, GPUARB_CANCELLED).error, -ECANCELED);
    assert_int_equal(expect(me, held, GPUARB_CANCELLED).start_ns, 0);
    release_and_collect(3);
    assert_string_equal(log_text(me), "1 2");
    assert_ok(gpuarb_cancel(me->client, held));
}

TEST(a_running_job_launches_no_more_once_cancelled)
{
    static struct gpuarb_step steps[LOG_ENTRIES];
    const struct gpuarb_step blocker = BLOCKER(me, 0), tag = APPEND(me, 1);
    gpuarb_job job;

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
        steps[i] = i ? tag : blocker;
    job = submit(me, me->queue, steps, ARRAY_SIZE(steps), NULL);
    await_blocker(me, 0);
    assert_ok(gpuarb_cancel(me->client, job));

    /* Once a later, higher job has run, the worker has also received the cancellation. */
    expect(me, submit(me, open_queue(me, CONTRACT(.priority = 1)), STEPS(NOOP), NULL), GPUARB_OK);
    expect_pending(me, job);
    release_blocker(me, 0);
    expect(me, job, GPUARB_CANCELLED);
    assert_in_range(me->log[0], 0, 100); /* only the launches already in flight ran */
    assert_working(me);
}

TEST(closing_a_queue_cancels_its_jobs)
{
    gpuarb_queue queue = open_queue(me, NULL);
    gpuarb_job first, second;

    hold_everything();
    first = append(queue, 1, NULL);
    second = append(queue, 2, NULL);
    assert_ok(gpuarb_queue_close(me->client, queue));
    assert_int_equal(expect(me, first, GPUARB_CANCELLED).queue.id, queue.id);
    expect(me, second, GPUARB_CANCELLED);
    release_and_collect(1);
    assert_string_equal(log_text(me), "");
}

TEST(a_job_waits_for_others_and_lends_them_its_rank)
{
    gpuarb_queue low = open_queue(me, CONTRACT(.priority = -10));
    gpuarb_queue lower = open_queue(me, CONTRACT(.priority = -20));
    gpuarb_queue high = open_queue(me, CONTRACT(.priority = 10));
    gpuarb_job finished = run(me, STEPS(NOOP)).job, first, second;

    hold_everything();
    append(me->queue, 4, NULL);
    first = append(lower, 1, NULL);
    second = append(low, 2, OPTIONS(AFTER(first)));
    append(high, 3, OPTIONS(AFTER(finished, second, first)));
    release_and_collect(5);
    assert_string_equal(log_text(me), "1 2 3 4");
}

TEST(dependants_get_the_outcome_of_a_job_that_did_not_run)
{
    gpuarb_queue other = open_queue(me, NULL);
    gpuarb_job root, child, grandchild;

    hold_everything();
    root = append(me->queue, 0, NULL);
    child = append(other, 0, OPTIONS(AFTER(root)));
    grandchild = append(me->queue, 0, OPTIONS(AFTER(child)));
    append(other, 1, NULL);
    assert_ok(gpuarb_cancel(me->client, root));
    expect(me, grandchild, GPUARB_CANCELLED);
    expect(me, child, GPUARB_CANCELLED);
    expect(me, root, GPUARB_CANCELLED);
    /* Root has already ended. */
    expect(me, append(other, 0, OPTIONS(AFTER(root))), GPUARB_CANCELLED);
    release_and_collect(2);
    assert_string_equal(log_text(me), "1");
}

TEST(a_refused_start_fails_its_dependants)
{
    gpuarb_job refused;

    assert_ok(gpuarb_start(me->client, (gpuarb_prepared){ 1234567 }, NULL, &refused));
    assert_int_equal(expect(me, refused, GPUARB_FAILED).error, -ESTALE);
    expect(me, append(me->queue, 0, OPTIONS(AFTER(refused))), GPUARB_FAILED);
    assert_string_equal(log_text(me), "");
}

TEST(after_reaches_across_devices)
{
    gpuarb_queue second;
    gpuarb_job blocker, dependant;

    cpu_only();
    second = open_queue(me, CONTRACT(.device = "1", .flags = GPUARB_OUT_OF_ORDER));
    blocker = hold_everything();
    dependant = submit(me, second, STEPS(NOOP), OPTIONS(AFTER(blocker)));
    expect(me, submit(me, second, STEPS(NOOP), NULL), GPUARB_OK); /* only device 0 is blocked */
    expect_pending(me, dependant);
    release_blocker(me, 0);
    assert_true(expect(me, blocker, GPUARB_OK).end_ns <= expect(me, dependant, GPUARB_OK).start_ns);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(higher_priority_goes_first),
        SESSION_TEST(a_held_job_learns_who_held_it),
        SESSION_TEST(priority_holds_across_workers),
        SESSION_TEST(an_urgent_job_comes_between_a_lower_jobs_kernels),
        SESSION_TEST(a_job_may_have_its_own_priority),
        SESSION_TEST(equals_go_by_deadline_then_release),
        SESSION_TEST(only_an_out_of_order_queue_reorders),
        SESSION_TEST(an_out_of_order_queue_copies_while_its_kernel_runs),
        SESSION_TEST(a_late_job_runs_or_is_skipped_as_its_queue_says),
        SESSION_TEST(a_started_job_is_not_skipped),
        SESSION_TEST(held_and_waiting_jobs_are_cancelled_at_once),
        SESSION_TEST(a_running_job_launches_no_more_once_cancelled),
        SESSION_TEST(closing_a_queue_cancels_its_jobs),
        SESSION_TEST(a_job_waits_for_others_and_lends_them_its_rank),
        SESSION_TEST(dependants_get_the_outcome_of_a_job_that_did_not_run),
        SESSION_TEST(a_refused_start_fails_its_dependants),
        SESSION_TEST(after_reaches_across_devices),
    };

    return run_with_daemon(tests, "{\"cpu\": {\"devices\": 2, \"cus\": 4}}");
}
