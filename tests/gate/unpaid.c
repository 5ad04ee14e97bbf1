/* Work that could slip out of every job is still held and charged. */
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

/* Requires that the charge keeps growing while the program's kernel is blocked, and then stops. */
static void assert_charged_until_unblocked(struct gated_program *program)
{
    int64_t before;

    await_true(queue_named("p"));
    before = queue_named("p")->used_ns;
    await_true(queue_named("p")->used_ns > before + 50 * MSEC);
    assert_int_equal(queue_named("p")->pending, 1);
    ask(program, "unblock");
    await_true(queue_named("p")->pending == 0);
    assert_int_equal(program_finish(program), 0);
    await_true(!queue_named("p"));
}

TEST(work_in_flight_is_charged_whatever_the_program_does_next)
{
    static const char *const lines[] = {
        "stream; plain block; destroy",         "stream; plain block; stream; capture",
        "stream; capture; stream; plain block", "plain block; context; context end",
        "plain block; gpu 0; release 0",        "plain block; gpu 1; reset 1",
        "plain block; lease 0; lease end",      "lease 0; plain block; lease end",
    };

    for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
        struct gated_program *program = PROGRAM("p", "--cap", "99");

        print_message("%s\n", lines[i]);
        ask(program, "%s", lines[i]);
        assert_charged_until_unblocked(program);
    }
}

TEST(the_work_of_a_cancelled_job_is_charged_and_holds_nobody)
{
    struct gated_program *program = PROGRAM("p", "--priority", "50");

    ask(program, "plain block");
    await_true(queue_named("p")->pending);
    CTL(0, "cancel", "p");
    ask(PROGRAM("lower"), "plain 1; sync");
    assert_charged_until_unblocked(program);
}

TEST(work_that_cannot_be_timed_is_charged_for_a_fixed_time)
{
    struct gated_program *program = PROGRAM("p", "--cap", "99");

    ask(program, "stream; capture; stream; plain block; destroy");
    await_true(queue_named("p")->pending == 0 && queue_named("p")->ok);
    assert_true(queue_named("p")->used_ns >= 200 * MSEC);
}

TEST(the_work_of_a_context_ends_with_it)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "plain block; reset 0; gpu 1; plain block; release 1; gpu 0");
    await_true(daemon_status(&shared_daemon)->n_queues == 2 &&
               daemon_status(&shared_daemon)->queues[0]->pending == 0 &&
               daemon_status(&shared_daemon)->queues[1]->pending == 0);
    assert_int_equal(program_finish(program), 0);
}

TEST(launches_after_a_cancelled_lease_belong_to_the_run)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "lease 0; plain 1; sync");
    CTL(0, "cancel", "lease");
    CTL(0, "pause", "p");
    tell(program, "plain 1; sync");
    assert_is_held(program, "p");
    CTL(0, "resume", "p");
    assert_int_equal(await_answer(program), 0);
    assert_int_equal(launches_seen("p", "plain"), 1);
}

TEST(a_tenant_at_its_limit_of_jobs_is_still_managed)
{
    struct gated_program *holder, *program;

    rewrite_config(&shared_daemon, "{\"limits\": {\"jobs\": 1}}");
    CTL(0, "reload");
    holder = PROGRAM("holder");
    ask(holder, "gpu 1; plain block");
    await_true(queue_named("holder")->pending);
    program = PROGRAM("p", "--strict");
    ask(program, "plain block");
    assert_charged_until_unblocked(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(work_in_flight_is_charged_whatever_the_program_does_next),
        GATE_TEST(the_work_of_a_cancelled_job_is_charged_and_holds_nobody),
        GATE_TEST(work_that_cannot_be_timed_is_charged_for_a_fixed_time),
        GATE_TEST(the_work_of_a_context_ends_with_it),
        GATE_TEST(launches_after_a_cancelled_lease_belong_to_the_run),
        GATE_TEST(a_tenant_at_its_limit_of_jobs_is_still_managed), /* last: it changes the limits */
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
