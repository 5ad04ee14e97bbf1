/* Tests leases through the library, competing with each other and with hosted jobs. */
#include <pthread.h>

#include "tests/integration/leasing.h"

TEST(a_lease_ends_in_one_receipt_with_its_times)
{
    gpuarb_queue queue = open_queue(me, LEASED(.name = "own", .deadline_ns = 60 * SEC));
    int64_t before = clock_now(), during;
    gpuarb_job job = begin_lease(me->client, queue);
    struct gpuarb_receipt receipt;

    sleep_until(clock_now() + 2 * MSEC);
    during = clock_now();
    receipt = end_lease(me, job, GPUARB_OK);
    assert_int_equal(receipt.queue.id, queue.id);
    assert_in_range(receipt.release_ns, before, receipt.grant_ns);
    assert_in_range(receipt.start_ns, receipt.grant_ns, during - 2 * MSEC);
    assert_in_range(receipt.end_ns, during, clock_now());
    assert_int_equal(receipt.deadline_ns, receipt.release_ns + 60 * SEC);
    assert_refused(gpuarb_wait(me->client, job, 0, NULL), -ENOENT, "already collected");
    assert_refused(gpuarb_lease_end(me->client, job), -ENOENT, "not an open lease");

    assert_int_equal(queue_status(&shared_daemon, queue)->ok, 1);
    assert_true(queue_status(&shared_daemon, queue)->used_ns >= 2 * MSEC);
    assert_int_equal(queue_status(&shared_daemon, queue)->asked->runner,
                     GPUARB__RUNNER__RUNNER_LEASE);
    assert_null(queue_status(&shared_daemon, queue)->gate);
}

TEST(a_lease_past_its_deadline_is_late)
{
    gpuarb_queue queue = open_queue(me, LEASED());
    gpuarb_job job;

    assert_ok(gpuarb_lease_begin(me->client, queue, LEASE(.deadline_ns = USEC), TIMEOUT_NS, &job));
    sleep_until(clock_now() + MSEC);
    end_lease(me, job, GPUARB_LATE);
}

TEST(a_higher_lease_holds_leases_and_hosted_jobs)
{
    gpuarb_queue high = open_queue(me, LEASED(.name = "high", .priority = 5));
    gpuarb_queue low = open_queue(me, LEASED());
    gpuarb_job urgent = begin_known_lease(me->client, high), hosted;

    hosted = submit(me, me->queue, STEPS(NOOP), NULL);
    assert_held(me->client, low);
    expect_pending(me, hosted);
    end_lease(me, urgent, GPUARB_OK);
    assert_string_equal(expect(me, hosted, GPUARB_OK).held_by, "high");
    end_lease(me, begin_lease(me->client, low), GPUARB_OK);
    assert_refused(gpuarb_wait(me->client, GPUARB_ANY_JOB, 0, NULL), -ETIMEDOUT, "no receipt");
}

TEST(a_hosted_job_holds_a_lower_lease_but_not_a_higher)
{
    gpuarb_queue high = open_queue(me, LEASED(.priority = 5));
    gpuarb_queue low = open_queue(me, LEASED(.priority = -5));
    gpuarb_job hosted = start_blocker(me, me->queue, 0), own;

    assert_held(me->client, low);
    end_lease(me, begin_lease(me->client, high), GPUARB_OK);
    assert_ok(gpuarb_lease_begin(me->client, low, LEASE(.priority = 9), TIMEOUT_NS, &own));
    end_lease(me, own, GPUARB_OK);
    release_blocker(me, 0);
    expect(me, hosted, GPUARB_OK);
}

TEST(an_idle_or_overlapping_queue_holds_nobody)
{
    gpuarb_queue high = open_queue(me, LEASED(.priority = 50));
    gpuarb_queue sharing =
        open_queue(me, CONTRACT(.flags = GPUARB_LEASED | GPUARB_OVERLAP, .priority = 50));
    gpuarb_queue low = open_queue(me, LEASED());
    gpuarb_job open;

    end_lease(me, begin_lease(me->client, high), GPUARB_OK);
    assert_int_equal(end_lease(me, begin_lease(me->client, low), GPUARB_OK).held_ns, 0);
    open = begin_known_lease(me->client, sharing);
    assert_int_equal(end_lease(me, begin_lease(me->client, low), GPUARB_OK).held_ns, 0);
    end_lease(me, open, GPUARB_OK);
}

/*
 * The lease outlasts both silence_timeout and the time that the daemon gives a held job to drain.
 */
TEST(a_peer_waits_for_the_whole_of_a_long_lease)
{
    gpuarb_queue first = open_queue(me, LEASED()), second = open_queue(me, LEASED());
    gpuarb_job job = begin_known_lease(me->client, first), other;

    assert_refused(gpuarb_lease_begin(me->client, second, NULL, 3 * SILENCE_NS / 2, &other),
                   -ETIMEDOUT, "no grant");
    end_lease(me, job, GPUARB_OK);
    end_lease(me, begin_lease(me->client, second), GPUARB_OK);
}

TEST(a_waiting_lease_is_skipped_at_its_deadline)
{
    gpuarb_queue high = open_queue(me, LEASED(.priority = 5));
    gpuarb_queue low =
        open_queue(me, CONTRACT(.flags = GPUARB_LEASED | GPUARB_SKIP_LATE, .deadline_ns = MSEC));
    gpuarb_job urgent = begin_known_lease(me->client, high), job;

    assert_refused(gpuarb_lease_begin(me->client, low, NULL, TIMEOUT_NS, &job), -ETIME,
                   "had not started by its deadline");
    assert_int_equal(queue_status(&shared_daemon, low)->skipped, 1);
    end_lease(me, urgent, GPUARB_OK);
    assert_refused(gpuarb_wait(me->client, GPUARB_ANY_JOB, 0, NULL), -ETIMEDOUT, "no receipt");
}

TEST(a_lease_past_its_timeout_stops_holding)
{
    gpuarb_queue high = open_queue(me, LEASED(.priority = 5, .timeout_ns = 30 * MSEC));
    gpuarb_job job = begin_known_lease(me->client, high);
    struct gpuarb_receipt receipt;

    run(me, STEPS(NOOP));
    receipt = expect(me, job, GPUARB_FAILED);
    assert_int_equal(receipt.error, -ETIMEDOUT);
    assert_contains(receipt.reason, "timeout of 30");
    assert_ok(gpuarb_lease_end(me->client, job));
}

TEST(a_hosted_job_can_come_after_a_lease)
{
    gpuarb_queue queue = open_queue(me, LEASED(.priority = -5));
    gpuarb_job job = begin_lease(me->client, queue);
    gpuarb_job later = submit(me, me->queue, STEPS(NOOP), OPTIONS(AFTER(job)));

    expect_pending(me, later);
    end_lease(me, job, GPUARB_OK);
    expect(me, later, GPUARB_OK);
}

TEST(cancelling_and_closing_end_a_lease_at_once)
{
    gpuarb_queue queue = open_queue(me, LEASED());
    gpuarb_job job = begin_lease(me->client, queue), ended;

    assert_ok(gpuarb_cancel(me->client, job));
    expect(me, job, GPUARB_CANCELLED);
    assert_ok(gpuarb_lease_end(me->client, job));

    ended = begin_lease(me->client, queue);
    assert_ok(gpuarb_lease_end(me->client, ended));
    job = begin_lease(me->client, queue);
    assert_ok(gpuarb_queue_close(me->client, queue));
    expect(me, ended, GPUARB_OK);
    end_lease(me, job, GPUARB_CANCELLED);
    assert_refused(gpuarb_lease_begin(me->client, queue, NULL, 0, &job), -ESTALE, "stale");
}

struct waiter {
    gpuarb_queue queue;
    int result;
};

static void *wait_for_a_grant(void *data)
{
    struct waiter *waiter = data;
    gpuarb_job job;

    waiter->result = gpuarb_lease_begin(me->client, waiter->queue, NULL, TIMEOUT_NS, &job);
    return NULL;
}

TEST(closing_a_queue_wakes_its_waiter)
{
    gpuarb_job hosted = start_blocker(me, me->queue, 0);
    struct waiter waiter = { .queue = open_queue(me, LEASED(.priority = -5)) };
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, NULL, wait_for_a_grant, &waiter), 0);
    await_true(queue_status(&shared_daemon, waiter.queue)->pending == 1);
    assert_ok(gpuarb_queue_close(me->client, waiter.queue));
    pthread_join(thread, NULL);
    assert_int_equal(waiter.result, -ECANCELED);
    release_blocker(me, 0);
    expect(me, hosted, GPUARB_OK);
}

TEST(a_reservation_outranks_priorities_until_it_is_spent)
{
    gpuarb_queue high = open_queue(me, LEASED(.priority = 50));
    gpuarb_queue reserved = open_queue(me, LEASED(.period_ns = 50 * SEC, .budget_ns = 20 * MSEC));
    gpuarb_job urgent = begin_known_lease(me->client, high);
    gpuarb_job job = begin_lease(me->client, reserved);

    await_true(queue_status(&shared_daemon, reserved)->overruns == 1);
    end_lease(me, job, GPUARB_OK);
    assert_held(me->client, reserved);
    end_lease(me, urgent, GPUARB_OK);
}

TEST(a_cap_binds_leases)
{
    gpuarb_queue queue = open_queue(me, LEASED(.cap = 1));
    gpuarb_job job = begin_lease(me->client, queue);

    sleep_until(clock_now() + 100 * MSEC);
    end_lease(me, job, GPUARB_OK);
    assert_string_equal(queue_status(&shared_daemon, queue)->stopped, "capped");
    assert_held(me->client, queue);
}

TEST(leases_far_outnumber_a_page_and_a_backlog)
{
    gpuarb_queue queue = open_queue(me, LEASED());
    gpuarb_job first = 0;
    enum {
        COUNT = 6000
    };

    for (int i = 0; i < COUNT; i++) {
        gpuarb_job job = begin_lease(me->client, queue);

        first = first ? first : job;
        assert_ok(gpuarb_lease_end(me->client, job));
    }
    for (int i = 0; i < COUNT; i++)
        expect(me, first + (gpuarb_job)i, GPUARB_OK);
}

TEST(more_queues_than_pregrants_all_work)
{
    gpuarb_queue queues[100];

    for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
        queues[i] = open_queue(me, LEASED(.priority = -(int32_t)(i % 7)));
    for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
        end_lease(me, begin_lease(me->client, queues[i]), GPUARB_OK);
}

TEST(devices_are_separate_and_leased_in_order)
{
    gpuarb_queue first = open_queue(me, LEASED(.priority = -5));
    gpuarb_queue second = open_queue(me, LEASED(.device = "1", .priority = -9));
    gpuarb_job hosted = start_blocker(me, me->queue, 0), job = begin_lease(me->client, second),
               other;

    assert_refused(gpuarb_lease_begin(me->client, first, NULL, GPUARB_FOREVER, &other), -EDEADLK,
                   "order of their devices");
    release_blocker(me, 0);
    expect(me, hosted, GPUARB_OK);
    assert_ok(gpuarb_lease_begin(me->client, first, NULL, GPUARB_FOREVER, &other));
    end_lease(me, other, GPUARB_OK);
    end_lease(me, job, GPUARB_OK);
}

TEST(what_a_lease_cannot_have_is_refused)
{
    gpuarb_queue queue = open_queue(me, LEASED());
    gpuarb_client *client = me->client;
    gpuarb_buffer buffer;
    gpuarb_job job, other;

    assert_refused(try_queue(client, LEASED(.cus = 2)), -ENOTSUP, "cannot keep a program's own");
    assert_refused(gpuarb_submit(client, queue, STEPS(NOOP), NULL, &job), -EINVAL, "for leases");
    assert_refused(gpuarb_device_alloc(client, queue, 64, &buffer), -EINVAL, "for leases");
    assert_refused(gpuarb_trim(client, queue, 0), -EINVAL, "for leases");
    assert_refused(gpuarb_lease_begin(client, me->queue, NULL, 0, &job), -ESTALE, "GPUARB_LEASED");
    assert_refused(gpuarb_lease_begin(client, queue, NULL, 0, NULL), -EINVAL, "job is NULL");
    assert_refused(gpuarb_lease_begin(client, queue, LEASE(.priority = 100), TIMEOUT_NS, &job),
                   -ERANGE, "priority 100");
    assert_refused(gpuarb_lease_begin(client, queue, LEASE(.deadline_ns = -1), 0, &job), -EINVAL,
                   "negative");
    assert_refused(gpuarb_lease_begin(client, queue, LEASE(.runtime = 7), 0, &job), -EINVAL,
                   "no runtime 7");
    assert_refused(gpuarb_lease_begin(client, queue, LEASE(.stream = &job), 0, &job), -EINVAL,
                   "runtime named");
    assert_refused(gpuarb_lease_begin(client, queue, LEASE(.runtime = GPUARB_HIP), 0, &job),
                   -ENODEV, "has not loaded HIP");
    job = begin_lease(client, queue);
    other = begin_lease(client, queue);
    end_lease(me, job, GPUARB_OK);
    end_lease(me, other, GPUARB_OK);
    assert_refused(gpuarb_lease_await(client, job, 0), -ENOENT, "not an open lease");
}

TEST(a_queue_has_a_page_for_each_waiting_lease_up_to_its_limit)
{
    const struct gpuarb_lease_options *low = LEASE(.flags = GPUARB_KEEP_WAITING, .priority = -1);
    gpuarb_client *client = me->client;
    gpuarb_queue queue = open_queue(me, CONTRACT(.flags = GPUARB_LEASED | GPUARB_OUT_OF_ORDER));
    gpuarb_job open = begin_lease(client, queue), first, last;

    assert_int_equal(gpuarb_lease_begin(client, queue, low, 0, &first), -EINPROGRESS);
    for (int i = 2; i < 1024; i++)
        assert_int_equal(gpuarb_lease_begin(client, queue, low, 0, &last), -EINPROGRESS);
    assert_refused(gpuarb_lease_begin(client, queue, low, 0, &last), -EBUSY, "1024 leases");
    assert_int_equal(gpuarb_lease_await(client, first, MSEC), -EINPROGRESS);
    for (gpuarb_job job = first; job < last; job++)
        assert_ok(gpuarb_lease_end(client, job));
    end_lease(me, open, GPUARB_OK);
    assert_ok(gpuarb_lease_await(client, last, TIMEOUT_NS));
    end_lease(me, last, GPUARB_OK);
    assert_int_equal(gpuarb_wait(client, first, 0, NULL), -ENOENT);
}

static gpuarb_job next_watched(gpuarb_client *client)
{
    gpuarb_job job;
    size_t count;

    assert_ok(gpuarb_wait_watched(client, TIMEOUT_NS, &job, 1, &count));
    assert_int_equal(count, 1);
    return job;
}

TEST(a_watch_announces_a_grant_and_then_a_receipt)
{
    const struct gpuarb_lease_options *low = LEASE(.flags = GPUARB_KEEP_WAITING, .priority = -1);
    gpuarb_client *client = me->client;
    gpuarb_queue queue = open_queue(me, CONTRACT(.flags = GPUARB_LEASED | GPUARB_OUT_OF_ORDER));
    gpuarb_job open = begin_lease(client, queue), waiting, news;
    size_t count;

    assert_int_equal(gpuarb_lease_begin(client, queue, low, 0, &waiting), -EINPROGRESS);
    assert_refused(gpuarb_watch(client, waiting + 1), -ENOENT, "never submitted");
    assert_refused(gpuarb_wait_watched(client, 0, &news, 0, &count), -EINVAL, "room");
    assert_int_equal(gpuarb_wait_watched(client, 0, &news, 1, &count), -ETIMEDOUT);
    assert_ok(gpuarb_watch(client, waiting));
    end_lease(me, open, GPUARB_OK);
    do {
        assert_int_equal(next_watched(client), waiting);
        assert_ok(gpuarb_watch(client, waiting));
    } while (gpuarb_lease_await(client, waiting, 0) == -EINPROGRESS);

    end_lease(me, waiting, GPUARB_OK); /* collecting the receipt does not take the news */
    assert_int_equal(next_watched(client), waiting);
    assert_int_equal(gpuarb_wait_watched(client, 0, &news, 1, &count), -ETIMEDOUT);
    assert_ok(gpuarb_watch(client, open));
    assert_int_equal(next_watched(client), open);
}

TEST(a_lease_is_warned_of_partitions_and_takes_turns_with_them)
{
    gpuarb_queue partition =
        open_queue(me, CONTRACT(.flags = GPUARB_EXCLUSIVE, .cus = 2, .priority = 5));
    struct gpuarb_granted granted = { .size = sizeof(granted) };
    gpuarb_job hosted = start_blocker(me, partition, 0);
    gpuarb_queue queue;

    assert_ok(gpuarb_queue_open(me->client, LEASED(), &queue, &granted));
    assert_contains(granted.warning, "cannot be moved off them");
    assert_int_equal(granted.cu_mask.words[0], 0xf);
    assert_held(me->client, queue);
    release_blocker(me, 0);
    expect(me, hosted, GPUARB_OK);
}

/*
 * The batch queue's first lease shows how long its leases take. Its second is requested when less
 * than that is left before the camera's next release, though it would fit in a whole period.
 */
TEST(a_lease_that_would_not_end_in_time_leaves_the_way_clear)
{
    gpuarb_queue camera = open_queue(me, LEASED(.priority = 5, .period_ns = 400 * MSEC));
    gpuarb_queue batch = open_queue(me, LEASED());
    gpuarb_job job = begin_lease(me->client, batch);
    struct gpuarb_receipt frame, first;
    int64_t due;

    sleep_until(clock_now() + 100 * MSEC);
    first = end_lease(me, job, GPUARB_OK);
    frame = end_lease(me, begin_lease(me->client, camera), GPUARB_OK);
    due = frame.release_ns + 400 * MSEC;
    sleep_until(due - (first.end_ns - first.start_ns) + MSEC);
    assert_true(end_lease(me, begin_lease(me->client, batch), GPUARB_OK).start_ns >= due);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(a_lease_ends_in_one_receipt_with_its_times),
        SESSION_TEST(a_lease_past_its_deadline_is_late),
        SESSION_TEST(a_higher_lease_holds_leases_and_hosted_jobs),
        SESSION_TEST(a_hosted_job_holds_a_lower_lease_but_not_a_higher),
        SESSION_TEST(an_idle_or_overlapping_queue_holds_nobody),
        SESSION_TEST(a_peer_waits_for_the_whole_of_a_long_lease),
        SESSION_TEST(a_waiting_lease_is_skipped_at_its_deadline),
        SESSION_TEST(a_lease_past_its_timeout_stops_holding),
        SESSION_TEST(a_hosted_job_can_come_after_a_lease),
        SESSION_TEST(cancelling_and_closing_end_a_lease_at_once),
        SESSION_TEST(closing_a_queue_wakes_its_waiter),
        SESSION_TEST(a_reservation_outranks_priorities_until_it_is_spent),
        SESSION_TEST(a_cap_binds_leases),
        SESSION_TEST(leases_far_outnumber_a_page_and_a_backlog),
        SESSION_TEST(more_queues_than_pregrants_all_work),
        SESSION_TEST(devices_are_separate_and_leased_in_order),
        SESSION_TEST(what_a_lease_cannot_have_is_refused),
        SESSION_TEST(a_lease_is_warned_of_partitions_and_takes_turns_with_them),
        SESSION_TEST(a_queue_has_a_page_for_each_waiting_lease_up_to_its_limit),
        SESSION_TEST(a_watch_announces_a_grant_and_then_a_receipt),
        SESSION_TEST(a_lease_that_would_not_end_in_time_leaves_the_way_clear),
    };

    return run_on_cpu(tests, "{\"cpu\": {\"devices\": 2, \"cus\": 4}}");
}
