/* The textbook policies, through gpuarbctl's simulator and in a real daemon. */
#include "tests/integration/leasing.h"
#include "tests/integration/traces.h"

/* Task a needs 2 ms in every 5, and task b needs 4 ms in every 7, in kernels of 1 ms. */
static const char two_tasks[] = HEADER
    "{'type':'tenant','name':'x'}\n"
    "{'type':'tenant','name':'y'}\n"
    "{'type':'queue','name':'a','tenant':'x','period_ns':5e6,'deadline_ns':5e6}\n"
    "{'type':'queue','name':'b','tenant':'y','period_ns':7e6,'deadline_ns':7e6,'priority':9}\n"
    "{'type':'job','queue':'a','count':7,'every_ns':5e6,'steps':[{'count':2,'kernel_ns':1e6}]}\n"
    "{'type':'job','queue':'b','count':5,'every_ns':7e6,'steps':[{'count':4,'kernel_ns':1e6}]}\n";

static void simulate_two_tasks(const char *policy)
{
    CTL(0, "replay", trace_of(two_tasks), "--simulate", "--ideal", "--policy", policy, "--csv",
        "-");
}

/* When each of the queue's jobs ran, in milliseconds, such as "0-2 6-8(late)". */
static const char *simulated_jobs(const char *queue, int count)
{
    static char text[256];
    size_t length = 0;

    for (int i = 0; i < count; i++) {
        char key[32];
        struct row row;

        snprintf(key, sizeof(key), "%s,%d", queue, i);
        row = row_of(key);
        length += (size_t)snprintf(text + length, sizeof(text) - length, " %g-%g%s",
                                   (double)row.start_ns / 1e6, (double)row.end_ns / 1e6,
                                   strncmp(strchr(row.rest, ','), ",ok,", 4) == 0 ? "" : "(late)");
    }
    return text + 1;
}

/*
 * The contracts are in the order in which the policy must run their jobs. A lease with the first
 * holds the device while hosted jobs with the others are submitted, last first.
 */
static void check_order_in_daemon(const char *config, struct gpuarb_contract *contracts[4])
{
    struct daemon daemon;
    struct session session;
    gpuarb_queue leased, lowest;
    gpuarb_job lease, job = 0;

    daemon_start(&daemon, config);
    session_open(&session, &daemon, 0);
    contracts[0]->flags = GPUARB_LEASED;
    leased = open_queue(&session, contracts[0]);
    lowest = open_queue(&session, LEASED(.priority = 99));
    lease = begin_lease(session.client, leased);
    await_true(queue_status(&daemon, leased)->pending);
    assert_held(session.client, lowest);

    for (uint32_t i = 3; i > 0; i--)
        job =
            submit(&session, open_queue(&session, contracts[i]), STEPS(APPEND(&session, i)), NULL);
    expect_pending(&session, job);
    end_lease(&session, lease, GPUARB_OK);
    for (int i = 0; i < 3; i++)
        expect(&session, GPUARB_ANY_JOB, GPUARB_OK);
    assert_string_equal(log_text(&session), "1 2 3");
    session_close(&session);
    daemon_stop(&daemon);
}

TEST(simulated_edf_meets_every_deadline)
{
    simulate_two_tasks("edf");
    assert_string_equal(simulated_jobs("a", 7), "0-2 6-8 12-14 15-17 20-22 26-28 32-34");
    assert_string_equal(simulated_jobs("b", 5), "2-6 8-12 14-20 22-26 28-32");
    assert_contains(printed.text, "queue \"a\" and 1 more: under the policy edf, priorities");
    assert_null(strstr(printed.text, "queue \"b\": under the policy"));
}

TEST(a_daemon_under_edf_orders_leases_and_hosted_jobs_by_deadline)
{
    struct gpuarb_contract *contracts[] = {
        CONTRACT(.priority = -9, .deadline_ns = 1000 * SEC),
        CONTRACT(.priority = 1, .deadline_ns = 2000 * SEC),
        CONTRACT(.priority = 2, .deadline_ns = 3000 * SEC),
        CONTRACT(.priority = 3),
    };

    check_order_in_daemon("{\"policy\": \"edf\"}", contracts);
}

TEST(simulated_rm_misses_the_deadline_at_7)
{
    simulate_two_tasks("rm");
    assert_string_equal(simulated_jobs("a", 7), "0-2 5-7 10-12 15-17 20-22 25-27 30-32");
    assert_string_equal(simulated_jobs("b", 5), "2-8(late) 8-14 14-20 22-28 28-34");
}

TEST(a_daemon_under_rm_orders_leases_and_hosted_jobs_by_period)
{
    struct gpuarb_contract *contracts[] = {
        CONTRACT(.priority = -9, .period_ns = 5 * MSEC),
        CONTRACT(.priority = 1, .period_ns = 7 * MSEC),
        CONTRACT(.priority = 2, .period_ns = 30 * MSEC, .deadline_ns = 1000 * SEC),
        CONTRACT(.priority = 3),
    };

    check_order_in_daemon("{\"policy\": \"rm\"}", contracts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simulated_edf_meets_every_deadline),
        cmocka_unit_test(a_daemon_under_edf_orders_leases_and_hosted_jobs_by_deadline),
        cmocka_unit_test(simulated_rm_misses_the_deadline_at_7),
        cmocka_unit_test(a_daemon_under_rm_orders_leases_and_hosted_jobs_by_period),
    };

    return run_on_cpu(tests, "{}");
}
