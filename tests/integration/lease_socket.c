/* Leases over the socket alone, as a client in another language would take them. */
#include <unistd.h>

#include "tests/integration/leasing.h"

#define BEGIN(queue_, number_) BEGIN_WITHIN(queue_, number_, 0)
#define BEGIN_WITHIN(queue_, number_, timeout)                                                     \
    (&REQUEST(BEGIN_LEASE, begin_lease,                                                            \
              MESSAGE(BeginLease, begin_lease, .queue = (queue_).id,                               \
                      .job = MESSAGE(Job, job, .number = (number_)), .timeout_ns = (timeout))))
#define END(...) (&REQUEST(END_LEASE, end_lease, MESSAGE(EndLease, end_lease, __VA_ARGS__)))
#define OPEN(...) (&REQUEST(OPEN_QUEUE, open_queue, MESSAGE(Contract, contract, __VA_ARGS__)))

static int peer;

static int setup(void **state)
{
    peer = raw_greet(&shared_daemon);
    return session_setup(state);
}

static int teardown(void **state)
{
    close(peer);
    return session_teardown(state);
}

static gpuarb_queue open_at(int32_t priority)
{
    const Gpuarb__Reply *reply =
        raw_call(peer, OPEN(.runner = GPUARB__RUNNER__RUNNER_LEASE, .priority = priority), -1);

    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_QUEUE);
    return (gpuarb_queue){ reply->queue->queue };
}

static void expect_done(Gpuarb__Request *request)
{
    assert_int_equal(raw_call(peer, request, -1)->body_case, GPUARB__REPLY__BODY_DONE);
}

static void expect_error(const Gpuarb__Reply *reply, int code, const char *words)
{
    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_ERROR);
    assert_int_equal(reply->error->code, code);
    assert_contains(reply->error->reason, words);
}

static const Gpuarb__Receipt *expect_receipt(uint64_t job)
{
    const Gpuarb__Reply *reply = raw_receive(peer);

    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_RECEIPT);
    assert_int_equal(reply->receipt->job, job);
    assert_int_equal(reply->receipt->outcome, GPUARB__OUTCOME__OUTCOME_OK);
    return reply->receipt;
}

TEST(a_lease_is_answered_when_granted_and_keeps_the_times_given)
{
    gpuarb_queue queue = open_at(-5);
    gpuarb_job hosted = start_blocker(me, me->queue, 0);
    const Gpuarb__Receipt *receipt;
    int64_t start, end;

    raw_send(peer, BEGIN(queue, 7), -1);
    expect_error(raw_call(peer, BEGIN(queue, 8), -1), EBUSY, "has not ended");
    release_blocker(me, 0);
    assert_int_equal(raw_receive(peer)->body_case, GPUARB__REPLY__BODY_DONE);
    start = clock_now();
    end = clock_now();
    expect_done(END(.job = 7, .start_ns = start, .end_ns = end));
    receipt = expect_receipt(7);
    assert_int_equal(receipt->start_ns, start);
    assert_int_equal(receipt->end_ns, end);
    assert_true(receipt->held_ns > 0);
    expect(me, hosted, GPUARB_OK);
}

TEST(impossible_times_are_brought_within_the_lease)
{
    const Gpuarb__Receipt *receipt;

    expect_done(BEGIN_WITHIN(open_at(0), 1, 1));
    expect_done(END(.job = 1, .start_ns = INT64_MIN, .end_ns = INT64_MAX));
    receipt = expect_receipt(1);
    assert_in_range(receipt->start_ns, receipt->grant_ns, receipt->end_ns);
    assert_true(receipt->end_ns <= clock_now());
}

TEST(a_lease_that_is_never_granted_ends_in_an_error_and_no_receipt)
{
    gpuarb_queue queue = open_at(-5);
    gpuarb_job hosted = start_blocker(me, me->queue, 0);

    expect_error(raw_call(peer, BEGIN_WITHIN(queue, 1, MSEC), -1), ETIMEDOUT, "no grant");
    raw_send(peer, BEGIN(queue, 2), -1);
    expect_done(END(.job = 2));
    expect_error(raw_receive(peer), ECANCELED, "cancelled");
    release_blocker(me, 0);
    expect(me, hosted, GPUARB_OK);
    expect_done(BEGIN(queue, 3));
}

TEST(a_lease_holds_others_only_while_it_is_renewed)
{
    gpuarb_queue queue = open_at(5), low = open_queue(me, LEASED());

    expect_done(BEGIN(queue, 1));
    run(me, STEPS(NOOP));
    assert_string_equal(queue_status(&shared_daemon, queue)->stopped, "silent");
    for (int i = 0; i < 10; i++) {
        raw_send(peer, &REQUEST(RENEW, renew, MESSAGE(Renew, renew, .queue = queue.id)), -1);
        expect_error(raw_call(peer, END(.job = 9), -1), ENOENT, "never begun");
        assert_held(me->client, low);
        sleep_until(clock_now() + SILENCE_NS / 6);
    }
    expect_done(END(.job = 1));
    expect_receipt(1);
}

TEST(requests_that_do_not_suit_the_runner_are_refused)
{
    gpuarb_queue hosted = { raw_call(peer, OPEN(), -1)->queue->queue }, queue = open_at(0);
    Gpuarb__Request *with_cus = BEGIN(queue, 1);

    with_cus->begin_lease->job->cus = 1;
    expect_error(raw_call(peer, with_cus, -1), ENOTSUP, "neither after");
    expect_error(raw_call(peer, BEGIN(hosted, 1), -1), EINVAL, "its runner is a worker");
    expect_error(raw_call(peer, BEGIN(queue, 0), -1), EINVAL, "a number other than 0");
    expect_error(raw_call(peer, BEGIN_WITHIN(queue, 1, -1), -1), EINVAL, "negative");
    expect_error(raw_call(peer, OPEN(.runner = GPUARB__RUNNER__RUNNER_GATE), -1), EINVAL,
                 "needs a lease page");
    expect_error(raw_call(peer, OPEN(.runner = (Gpuarb__Runner)9), -1), EINVAL, "runner 9");
    expect_error(raw_call(peer, OPEN(.confined = true), -1), EINVAL, "own context");
}

#define SOCKET_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SOCKET_TEST(a_lease_is_answered_when_granted_and_keeps_the_times_given),
        SOCKET_TEST(impossible_times_are_brought_within_the_lease),
        SOCKET_TEST(a_lease_that_is_never_granted_ends_in_an_error_and_no_receipt),
        SOCKET_TEST(a_lease_holds_others_only_while_it_is_renewed),
        SOCKET_TEST(requests_that_do_not_suit_the_runner_are_refused),
    };

    return run_on_cpu(tests, NULL);
}
