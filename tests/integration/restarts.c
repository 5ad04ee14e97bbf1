/*
 * Tests workers that stall, cannot start or keep dying. Every request and job that waits for such a
 * worker must get an answer.
 */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/integration/raw.h"
#include "tests/integration/session.h"

/* A sanitizer's own allocations would hide any growth in the daemon's memory. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

static struct daemon own;
static struct session victim;

static void start(const char *config)
{
    daemon_start(&own, config);
    session_open(&victim, &own, 0);
}

static int stop(void **state)
{
    (void)state;
    if (own.pid)
        daemon_stop(&own);
    session_close(&victim);
    return 0;
}

static pid_t worker_of(gpuarb_queue queue)
{
    pid_t pid;

    await_true((pid = (pid_t)worker_status(&own, queue)->pid) > 0);
    return pid;
}

static void kill_workers(gpuarb_queue queue, unsigned count)
{
    while (count--) {
        uint32_t restarts = worker_status(&own, queue)->restarts;

        assert_int_equal(kill(worker_of(queue), SIGKILL), 0);
        await_true(worker_status(&own, queue)->restarts > restarts);
    }
}

/* Submits a job for the victim that cannot start until the rival's blocker is released. */
static gpuarb_job hold_a_job(struct session *rival)
{
    session_open(rival, &own, GPUARB_ISOLATED);
    start_blocker(rival, open_queue(rival, CONTRACT(.priority = 1)), 0);
    return submit(&victim, victim.queue, STEPS(APPEND(&victim, 1)), NULL);
}

TEST(a_waiting_job_outlasts_workers_killed_as_they_start)
{
    struct session rival;
    gpuarb_job job;

    start(NULL);
    job = hold_a_job(&rival);
    kill_workers(victim.queue, 4);
    release_blocker(&rival, 0);
    expect(&victim, job, GPUARB_OK);
    assert_string_equal(log_text(&victim), "1");
    session_close(&rival);
}

TEST(restarts_end_and_the_next_job_tries_again)
{
    struct gpuarb_receipt receipt;
    struct session rival;
    gpuarb_job job;

    start(NULL);
    job = hold_a_job(&rival);
    for (int i = 0; i < 5; i++) { /* a worker killed while it loads a module would not count */
        await_true(strcmp(worker_status(&own, victim.queue)->state, "ready") == 0);
        kill_workers(victim.queue, 1);
    }
    receipt = expect(&victim, job, GPUARB_FAILED);
    assert_contains(receipt.reason, "5 workers in a row");
    assert_string_equal(worker_status(&own, victim.queue)->state, "down");
    session_close(&rival);
    assert_working(&victim);
}

TEST(the_daemon_stops_while_a_request_waits_for_a_restart)
{
    Gpuarb__Contract *contract = MESSAGE(Contract, contract, .name = "raw");
    Gpuarb__Allocate *allocate = MESSAGE(Allocate, allocate, .bytes = 1);
    int socket;

    start(NULL);
    socket = raw_greet(&own);
    allocate->queue =
        raw_call(socket, &REQUEST(OPEN_QUEUE, open_queue, contract), -1)->queue->queue;
    kill_workers(victim.queue, 4);
    raw_send(socket, &REQUEST(ALLOCATE, allocate, allocate), -1);
    raw_send(socket, &REQUEST(STATUS, status, EMPTY), -1);
    assert_non_null(raw_receive(socket));
    daemon_stop(&own);
    close(socket);
}

TEST(a_worker_that_cannot_be_started_is_reported)
{
    struct rlimit before;
    gpuarb_client *client;
    gpuarb_queue queue;

    start(NULL);
    client = connect_to(&own, GPUARB_ISOLATED);
    assert_int_equal(prlimit(own.pid, RLIMIT_NOFILE, NULL, &before), 0);
    assert_int_equal(prlimit(own.pid, RLIMIT_NOFILE, &(struct rlimit){ 3, before.rlim_max }, NULL),
                     0);
    assert_refused(gpuarb_queue_open(client, NULL, &queue, NULL), -EIO, "too many open files");
    assert_int_equal(prlimit(own.pid, RLIMIT_NOFILE, &before, NULL), 0);
    assert_ok(gpuarb_queue_open(client, NULL, &queue, NULL));
    gpuarb_disconnect(client);
}

TEST(a_worker_that_does_not_answer_is_replaced_and_the_allocation_tried_again)
{
    start("{\"cpu\": {\"cus\": 4}, \"driver_timeout\": \"2s\"}");
    freeze(worker_of(victim.queue));
    device_buffer(&victim, MIB);
    assert_int_equal(worker_status(&own, victim.queue)->restarts, 1);
    assert_working(&victim);
}

/* Each of the rival's jobs makes the daemon send a hold and a grant to the stopped worker. */
TEST(a_stalled_worker_costs_little_and_catches_up)
{
    struct session rival;
    gpuarb_queue long_timeout;
    gpuarb_job last = 0;
    long before;
    pid_t worker;

    start(NULL);
    session_open(&rival, &own, GPUARB_ISOLATED);
    long_timeout = open_queue(&victim, CONTRACT(.priority = -1, .timeout_ns = 300 * SEC));
    worker = worker_of(long_timeout);
    freeze(worker);
    for (uint32_t tag = 1; tag <= 8; tag++)
        last = submit(&victim, long_timeout, STEPS(APPEND(&victim, tag)), NULL);

    before = resident_kib(own.pid);
    for (int i = 0; i < (SANITIZED ? 500 : 3000); i++)
        run(&rival, STEPS(NOOP));
    assert_true(SANITIZED || resident_kib(own.pid) - before < 4096);

    assert_int_equal(kill(worker, SIGCONT), 0);
    expect(&victim, last, GPUARB_OK);
    assert_string_equal(log_text(&victim), "1 2 3 4 5 6 7 8");
    session_close(&rival);
}

TEST(a_stopped_worker_stops_holding_others_until_it_goes_on)
{
    struct session rival;
    gpuarb_queue urgent;
    gpuarb_job held, blocked;
    pid_t worker;

    start(NULL);
    session_open(&rival, &own, GPUARB_ISOLATED);
    urgent = open_queue(&victim, CONTRACT(.priority = 5, .timeout_ns = 300 * SEC));
    blocked = start_blocker(&victim, urgent, 0);
    worker = worker_of(urgent);
    freeze(worker);
    run(&rival, STEPS(NOOP));
    assert_string_equal(queue_status(&own, urgent)->stopped, "silent");

    assert_int_equal(kill(worker, SIGCONT), 0);
    await_true(!*queue_status(&own, urgent)->stopped);
    held = submit(&rival, rival.queue, STEPS(NOOP), NULL);
    sleep_until(clock_now() + 3 * SILENCE_NS / 2); /* a long kernel must not count as silence */
    expect_pending(&rival, held);
    release_blocker(&victim, 0);
    expect(&victim, blocked, GPUARB_OK);
    expect(&rival, held, GPUARB_OK);
    session_close(&rival);
}

#define RESTART_TEST(name) cmocka_unit_test_teardown(name, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RESTART_TEST(a_waiting_job_outlasts_workers_killed_as_they_start),
        RESTART_TEST(restarts_end_and_the_next_job_tries_again),
        RESTART_TEST(the_daemon_stops_while_a_request_waits_for_a_restart),
        RESTART_TEST(a_worker_that_cannot_be_started_is_reported),
        RESTART_TEST(a_worker_that_does_not_answer_is_replaced_and_the_allocation_tried_again),
        RESTART_TEST(a_stalled_worker_costs_little_and_catches_up),
        RESTART_TEST(a_stopped_worker_stops_holding_others_until_it_goes_on),
    };

    return run_on_cpu(tests, NULL);
}
