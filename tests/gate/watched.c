/* What the operator's commands make of a program under the gate. */
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

TEST(status_metrics_and_explain_see_it)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "plain 1 x5; graph 1; multi-device 1 x3; sync");
    await_true(launches_seen("p", "graph") == 1 && queue_named("p")->pending == 0 &&
               queue_named("p")->gate->n_unpaced == 1);
    CTL(0, "status", "--json");
    assert_string_equal(string_at("queues.0.runner"), "gate");
    assert_int_equal(number_at("queues.0.gate.launches.plain"), 8);
    CTL(0, "status");
    assert_contains(printed.text,
                    "may wait for them: cuLaunchCooperativeKernelMultiDevice (3 calls)");
    CTL(0, "metrics");
    assert_contains(printed.text, ",kind=\"plain\"} 8\n");
    CTL(0, "explain", "p");
    assert_contains(printed.text, "Its worst job");
}

static int64_t used_by_newest(const struct daemon *daemon)
{
    const Gpuarb__Status *status = daemon_status(daemon);

    return status->queues[status->n_queues - 1]->used_ns;
}

TEST(under_observe_it_is_measured_and_never_held)
{
    struct gated_program *high, *low;
    struct daemon daemon;

    daemon_start(&daemon, "{\"policy\": \"observe\"}");
    high = PROGRAM("high", "--socket", daemon.socket, "--priority", "9");
    ask(high, "plain block");
    low = PROGRAM("low", "--socket", daemon.socket, "--priority", "-9", "--cap", "1");
    ask(low, "plain 1000 x50; sync");
    await_true(used_by_newest(&daemon) > 25 * MSEC);
    assert_int_equal(daemon_status(&daemon)->queues[0]->pending, 1);
    assert_int_equal(daemon_status(&daemon)->queues[1]->held_ns, 0);
    ask(high, "unblock; sync");
    assert_int_equal(program_finish(low), 0);
    assert_int_equal(program_finish(high), 0);
    daemon_stop(&daemon);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(status_metrics_and_explain_see_it),
        GATE_TEST(under_observe_it_is_measured_and_never_held),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
