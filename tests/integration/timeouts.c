/* A hung kernel times out whatever holds its job, and no other job is blamed for it. */
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

#define HUNG_TIMEOUT_NS (600 * MSEC)

static void expect_timeout(struct session *session, gpuarb_job job)
{
    const struct gpuarb_receipt receipt = expect(session, job, GPUARB_FAILED);

    assert_int_equal(receipt.error, -ETIMEDOUT);
    assert_contains(receipt.reason, "queue \"hung\" ran past its timeout");
}

TEST(a_kernel_that_hangs_under_a_cap_times_out)
{
    gpuarb_queue queue =
        open_queue(me, CONTRACT(.name = "hung", .cap = 1, .timeout_ns = HUNG_TIMEOUT_NS));

    expect_timeout(me, submit(me, queue, STEPS(BLOCKER(me, 0)), NULL));
}

TEST(a_kernel_that_hangs_below_another_workers_job_times_out)
{
    gpuarb_queue queue =
        open_queue(me, CONTRACT(.name = "hung", .priority = -1, .timeout_ns = HUNG_TIMEOUT_NS));
    struct session rival;
    gpuarb_job hung, higher;

    session_open(&rival, &shared_daemon, GPUARB_ISOLATED);
    hung = start_blocker(me, queue, 0);
    higher = start_blocker(&rival, rival.queue, 0);
    expect_timeout(me, hung);
    release_blocker(&rival, 0);
    expect(&rival, higher, GPUARB_OK);
    session_close(&rival);
}

TEST(a_job_behind_a_hung_kernel_is_not_blamed_though_its_timeout_is_shorter)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.name = "hung", .timeout_ns = HUNG_TIMEOUT_NS));
    gpuarb_queue urgent = open_queue(me, CONTRACT(.priority = 50, .timeout_ns = 100 * MSEC));
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    gpuarb_job hung = start_blocker(me, queue, 0), behind;

    /* Once the daemon has heard of some use, it knows that the kernel has started. */
    await_true(queue_status(&shared_daemon, queue)->used_ns > 0);
    behind = submit(me, urgent, STEPS(BLOCKER(me, 1)), NULL);
    expect_timeout(me, hung);
    release_blocker(me, 1);
    assert_ok(gpuarb_wait(me->client, behind, TIMEOUT_NS, &receipt));
    assert_int_not_equal(receipt.error, -ETIMEDOUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(a_kernel_that_hangs_under_a_cap_times_out),
        SESSION_TEST(a_kernel_that_hangs_below_another_workers_job_times_out),
        SESSION_TEST(a_job_behind_a_hung_kernel_is_not_blamed_though_its_timeout_is_shorter),
    };

    return run_on_cpu(tests, NULL);
}
