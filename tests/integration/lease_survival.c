/* Tests leases between processes, and when the daemon or a client stops or dies. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "proto/lease_page.h"
#include "tests/integration/leasing.h"

static int teardown(void **state)
{
    kill(shared_daemon.pid, SIGCONT);
    return session_teardown(state);
}

/* Forks a process that takes a lease and never ends it. */
static pid_t start_holder(void)
{
    int granted[2];
    gpuarb_queue queue;
    pid_t pid;

    assert_int_equal(pipe(granted), 0);
    pid = fork_dependant(SIGKILL);
    if (pid == 0) {
        gpuarb_client *client;
        gpuarb_job job;

        if (gpuarb_connect(NULL, &client) < 0 ||
            gpuarb_queue_open(client, LEASED(.priority = 5, .timeout_ns = 300 * SEC), &queue,
                              NULL) < 0 ||
            gpuarb_lease_begin(client, queue, NULL, GPUARB_FOREVER, &job) < 0 ||
            write(granted[1], &queue, sizeof(queue)) < 0)
            _exit(1);
        for (;;)
            pause();
    }
    close(granted[1]);
    assert_int_equal(read(granted[0], &queue, sizeof(queue)), sizeof(queue));
    close(granted[0]);
    await_true(queue_status(&shared_daemon, queue)->pending);
    return pid;
}

/*
 * This test must come first: a sanitizer allows the fork only before the library starts a thread.
 */
TEST(a_holder_that_is_stopped_or_killed_hangs_nobody)
{
    pid_t holder = start_holder();
    gpuarb_queue queue = open_queue(me, LEASED());
    gpuarb_job job;

    assert_held(me->client, queue);
    freeze(holder);
    end_lease(me, begin_lease(me->client, queue), GPUARB_OK);
    assert_int_equal(kill(holder, SIGCONT), 0);
    await_true(gpuarb_lease_begin(me->client, queue, NULL, 0, &job) == -ETIMEDOUT ||
               (end_lease(me, job, GPUARB_OK), false));
    assert_int_equal(kill(holder, SIGKILL), 0);
    await_exit(holder);
    end_lease(me, begin_lease(me->client, queue), GPUARB_OK);
}

TEST(a_pregrant_needs_no_daemon_and_receipts_come_later)
{
    gpuarb_queue queue = open_queue(me, LEASED());
    struct gpuarb_receipt receipt;
    gpuarb_job first, job;
    int64_t ended;
    int r;

    freeze(shared_daemon.pid);
    assert_ok(gpuarb_lease_begin(me->client, queue, NULL, 0, &first));
    assert_ok(gpuarb_lease_end(me->client, job = first));
    ended = clock_now();
    while ((r = gpuarb_lease_begin(me->client, queue, NULL, GPUARB_FOREVER, &job)) == 0)
        assert_ok(gpuarb_lease_end(me->client, job));
    assert_refused(r, -EAGAIN, "stopped answering");
    assert_true(job - first >= LEASE_RECORDS / 2 - 2);

    assert_int_equal(kill(shared_daemon.pid, SIGCONT), 0);
    receipt = expect(me, first, GPUARB_OK);
    assert_in_range(receipt.end_ns, receipt.release_ns, ended);
    while (first++ < job)
        expect(me, first, GPUARB_OK);
    end_lease(me, begin_lease(me->client, queue), GPUARB_OK);
}

TEST(a_held_lease_goes_ahead_when_the_daemon_stops)
{
    gpuarb_queue high = open_queue(me, LEASED(.priority = 5)), low = open_queue(me, LEASED());
    gpuarb_job urgent = begin_known_lease(me->client, high), job;

    freeze(shared_daemon.pid);
    job = begin_lease(me->client, low);
    assert_int_equal(kill(shared_daemon.pid, SIGCONT), 0);
    end_lease(me, job, GPUARB_OK);
    end_lease(me, urgent, GPUARB_OK);
}

struct contender {
    gpuarb_client *client;
    gpuarb_queue queue;
    pthread_t thread;
    int result;
};

static void *wait_for_ever(void *data)
{
    struct contender *waiter = data;
    gpuarb_job job;

    waiter->result = gpuarb_lease_begin(waiter->client, waiter->queue, NULL, GPUARB_FOREVER, &job);
    return NULL;
}

TEST(a_waiter_learns_of_the_daemons_death)
{
    struct contender waiter;
    struct daemon own;
    gpuarb_queue high;
    gpuarb_job urgent;

    daemon_start(&own, NULL);
    waiter.client = connect_to(&own, 0);
    assert_ok(gpuarb_queue_open(waiter.client, LEASED(.priority = 5), &high, NULL));
    assert_ok(gpuarb_queue_open(waiter.client, CONTRACT(.flags = GPUARB_LEASED | GPUARB_BUSY_POLL),
                                &waiter.queue, NULL));
    urgent = begin_lease(waiter.client, high);
    await_true(queue_status(&own, high)->pending);
    assert_int_equal(pthread_create(&waiter.thread, NULL, wait_for_ever, &waiter), 0);
    await_true(queue_status(&own, waiter.queue)->pending);
    daemon_kill(&own);
    pthread_join(waiter.thread, NULL);
    assert_int_equal(waiter.result, -EPIPE);
    assert_ok(gpuarb_lease_end(waiter.client, urgent));
    assert_refused(gpuarb_wait(waiter.client, urgent, TIMEOUT_NS, NULL), -EPIPE, "went away");
    gpuarb_disconnect(waiter.client);
}

static atomic_bool enough;

static void *take_leases(void *data)
{
    struct contender *contender = data;
    gpuarb_job job;

    while (!enough && contender->result == 0) {
        contender->result =
            gpuarb_lease_begin(contender->client, contender->queue, NULL, TIMEOUT_NS, &job);
        sleep_until(clock_now() + MSEC);
        if (contender->result == 0)
            contender->result = gpuarb_lease_end(contender->client, job);
    }
    return NULL;
}

static bool first_has_had_far_more(const struct contender *peers, size_t count)
{
    const Gpuarb__Status *status = daemon_status(&shared_daemon);
    int64_t usual = 0;

    for (size_t i = 1; i < count; i++)
        usual += find_queue(status, peers[i].queue)->used_ns / (int64_t)(count - 1);
    return usual > 100 * MSEC && find_queue(status, peers[0].queue)->used_ns > 2 * usual;
}

/*
 * This needs several peers. A queue that waits for each lease in turn gets at most every other
 * turn, so its weight would not show against a single peer.
 */
TEST(peers_share_the_device_by_weight)
{
    struct contender peers[6] = { 0 };
    int64_t until = clock_now() + TIMEOUT_NS;
    bool fair = false;

    for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
        peers[i].client = me->client;
        peers[i].queue = open_queue(me, LEASED(.weight = i ? 100 : 400));
        assert_int_equal(pthread_create(&peers[i].thread, NULL, take_leases, &peers[i]), 0);
    }
    for (; !fair && clock_now() < until; sleep_until(clock_now() + 20 * MSEC))
        fair = first_has_had_far_more(peers, ARRAY_SIZE(peers));
    enough = true;
    for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
        pthread_join(peers[i].thread, NULL);
        assert_int_equal(peers[i].result, 0);
    }
    assert_true(fair);
}

#define SURVIVAL_TEST(name) cmocka_unit_test_setup_teardown(name, session_setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SURVIVAL_TEST(a_holder_that_is_stopped_or_killed_hangs_nobody),
        SURVIVAL_TEST(a_pregrant_needs_no_daemon_and_receipts_come_later),
        SURVIVAL_TEST(a_held_lease_goes_ahead_when_the_daemon_stops),
        SURVIVAL_TEST(a_waiter_learns_of_the_daemons_death),
        SURVIVAL_TEST(peers_share_the_device_by_weight),
    };

    return run_on_cpu(tests, NULL);
}
