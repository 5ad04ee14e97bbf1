/* A job that waits behind a launch in flight names the launch's owner, live and simulated. */
#include <unistd.h>

#include "tests/integration/session.h"
#include "tests/integration/traces.h"

#define JOB(queue, keys, steps) "{'type':'job','queue':'" queue "'" keys ",'steps':[" steps "]}\n"
#define QUEUES QUEUE("urgent", ",'priority':9") QUEUE("bulk", "") QUEUE("idle", "")
#define FRAME "{'kernel_ns':5e5,'count':4}"

/* Simulates the trace, and returns the receipt of its first job, which lasts until the next call.
 */
static const struct trace_receipt *first_receipt(const char *text)
{
    static struct trace run;

    trace_free(&run);
    CTL(0, "replay", "--simulate", trace_of(text), "-o", scratch_path("run.jsonl"));
    run = loaded(scratch_path("run.jsonl"));
    return &run.series[0].receipt;
}

/* Only on the CPU back end does one block fill a CU. */
TEST(a_receipt_names_the_owner_of_a_running_launch)
{
    const struct gpuarb_cu_mask first_cu = { { 1 } };
    gpuarb_queue bulk, urgent;
    gpuarb_job blocker, job;
    struct gpuarb_receipt receipt;

    cpu_only();
    bulk = open_queue(me, CONTRACT(.name = "bulk", .cu_mask = &first_cu));
    urgent = open_queue(me, CONTRACT(.priority = 9, .cu_mask = &first_cu));
    blocker = start_blocker(me, bulk, 0);
    job = submit_spins(me, urgent, 1, USEC);
    expect_pending(me, job);
    expect_pending(me, job); /* the first call's reply may precede the decision */
    usleep(5000);
    release_blocker(me, 0);
    receipt = expect(me, job, GPUARB_OK);
    assert_string_equal(receipt.held_by, "bulk");
    assert_in_range(receipt.held_ns, 5 * MSEC, receipt.end_ns - receipt.release_ns);
    expect(me, blocker, GPUARB_OK);
}

TEST(a_wait_before_the_start_lasts_until_the_launch_ends)
{
    const struct trace_receipt *receipt =
        first_receipt(HEADER QUEUES JOB("urgent", ",'release_ns':2e6", FRAME)
                          JOB("bulk", "", "{'kernel_ns':7e6,'block_ns':7e6,'count':3}"));

    assert_string_equal(receipt->held_by, "bulk");
    assert_in_range(receipt->held_ns, 5 * MSEC, 5100 * USEC);
}

TEST(a_wait_after_an_upload_counts_too)
{
    const struct trace_receipt *receipt = first_receipt(
        HEADER QUEUES JOB("urgent", ",'release_ns':2e6", "{'upload_bytes':4096}," FRAME)
            JOB("bulk", "", "{'kernel_ns':7e6,'block_ns':7e6,'count':3}"));

    assert_true(receipt->start_ns < 2100 * USEC);
    assert_string_equal(receipt->held_by, "bulk");
    assert_in_range(receipt->held_ns, 5 * MSEC, 5100 * USEC);
}

TEST(an_overtaken_launch_is_blamed_only_for_its_running_blocks)
{
    const struct trace_receipt *receipt =
        first_receipt(HEADER QUEUES JOB("urgent", ",'release_ns':2e6", "{'kernel_ns':2e6}")
                          JOB("bulk", "", "{'kernel_ns':9e6,'block_ns':3e6}"));

    assert_string_equal(receipt->held_by, "bulk");
    assert_in_range(receipt->held_ns, MSEC, 1100 * USEC);
    receipt = first_receipt(HEADER QUEUES JOB("urgent", ",'release_ns':2e6", "{'kernel_ns':2e6}")
                                JOB("bulk", "", "{'kernel_ns':9e6}"));
    assert_null(receipt->held_by);
    assert_int_equal(receipt->held_ns, 0);
}

#define RESERVED QUEUE("urgent", ",'period_ns':2e7,'budget_ns':2.5e6,'deadline_ns':4e6")
#define LONG_LAUNCH "{'kernel_ns':6e6,'block_ns':6e6}"

TEST(a_replay_names_each_neighbour_that_blocked_a_reservation)
{
    /* clang-format off */
    const char *trace = trace_of(HEADER RESERVED QUEUE("bulk", "") QUEUE("speech", "")
        QUEUE("idle", "") JOB("urgent", ",'release_ns':1e6,'count':4,'every_ns':1e9", FRAME)
        JOB("bulk", ",'count':2,'every_ns':1e9", LONG_LAUNCH)
        JOB("speech", ",'release_ns':2e9", "{'kernel_ns':5e6,'block_ns':5e6}")
        JOB("idle", ",'release_ns':4e9", LONG_LAUNCH));
    /* clang-format on */

    CTL(0, "replay", "--simulate", trace);
    assert_contains(printed.text, "queue \"urgent\": 2 of its 3 misses waited behind queue "
                                  "\"bulk\", whose launches take up to 6.00 ms; a reservation "
                                  "allows for 1.00 ms (max_blocking)");
    assert_contains(printed.text, "1 of its 3 misses waited behind queue \"speech\", whose "
                                  "launches take up to 5.00 ms");
    assert_null(strstr(printed.text, "queue \"idle\""));
    assert_null(strstr(printed.text, "raise the budget"));
    CTL(0, "replay", "--simulate", trace, "--policy", "fifo");
    assert_null(strstr(printed.text, "waited behind"));
}

TEST(a_replay_says_when_a_reservation_missed_with_too_small_a_budget)
{
    /* clang-format off */
    const char *trace = trace_of(HEADER RESERVED QUEUE("bulk", ",'priority':10")
        JOB("urgent", ",'count':5,'every_ns':2e7", "{'kernel_ns':5e5,'count':6}")
        JOB("bulk", "", "{'kernel_ns':12e5,'count':80}"));
    /* clang-format on */

    CTL(0, "replay", "--simulate", trace);
    assert_contains(printed.text, "queue \"urgent\": its longest job has 3.00 ms of kernels, but "
                                  "its budget is 2.50 ms");
    assert_null(strstr(printed.text, "shorten those launches"));
    CTL(0, "replay", "--simulate", trace, "--set", "bulk:priority=-10");
    assert_null(strstr(printed.text, "raise the budget"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(a_receipt_names_the_owner_of_a_running_launch),
        cmocka_unit_test(a_wait_before_the_start_lasts_until_the_launch_ends),
        cmocka_unit_test(a_wait_after_an_upload_counts_too),
        cmocka_unit_test(an_overtaken_launch_is_blamed_only_for_its_running_blocks),
        cmocka_unit_test(a_replay_names_each_neighbour_that_blocked_a_reservation),
        cmocka_unit_test(a_replay_says_when_a_reservation_missed_with_too_small_a_budget),
    };

    return run_with_daemon(tests, "{\"cpu\": {\"cus\": 2}}");
}
