/* What interrupts a run of launches that takes the gate's short path. */
#include <stdlib.h>
#include <string.h>

#include "tests/gate/double.h"
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

/* The first kernel keeps the job open, and the sleep lets the monitor start. */
#define STREAK "plain block; sleep 20000; plain 1 x999;"
#define STREAK_LAUNCHES 1000

static bool a_program_uses_streaks(void)
{
    static const char label[] = "in streaks: ";
    struct gated_program *program =
        PROGRAM("p", "--", "env", "GPUARB_DEBUG=gate", build_path("tests/gate/program"));

    ask(program, STREAK "extended 1 x300");
    assert_int_equal(launches_seen("p", "plain"), STREAK_LAUNCHES);
    assert_int_equal(launches_seen("p", "extended"), 300);
    assert_int_equal(program_finish(program), 0);
    assert_contains(program->said, "1000 plain, 300 extended");
    assert_contains(program->said, label);
    return strtol(strstr(program->said, label) + strlen(label), NULL, 10) > STREAK_LAUNCHES;
}

TEST(most_launches_take_the_short_path_and_all_are_counted)
{
    await_true(a_program_uses_streaks());
}

TEST(the_default_stream_follows_the_threads_context)
{
    ask(PROGRAM("p"), STREAK "gpu 1; plain 1 x7");
    assert_int_equal(queue_named("p")->granted->device, 1);
    assert_int_equal(launches_seen("p", "plain"), 7);
}

TEST(a_failed_launch_keeps_its_error_and_the_job_still_ends)
{
    struct gated_program *program = PROGRAM("p");

    tell(program, STREAK "plain 0");
    assert_int_equal(await_answer(program), CUDA_ERROR_INVALID_VALUE);
    ask(program, "unblock");
    await_true(queue_named("p")->pending == 0);
}

TEST(captured_launches_are_not_counted)
{
    ask(PROGRAM("p"), "stream;" STREAK "capture; plain 1 x5; captured");
    assert_int_equal(launches_seen("p", "plain"), STREAK_LAUNCHES);
}

TEST(a_lease_takes_the_next_launch)
{
    ask(PROGRAM("p"), STREAK "unblock; lease 0; plain 1 x3");
    assert_int_equal(launches_seen("lease", "plain"), 3);
}

static bool has_stopped_launching(void)
{
    uint64_t before = launches_seen("p", "plain");

    sleep_until(clock_now() + 50 * MSEC);
    return launches_seen("p", "plain") == before;
}

TEST(a_pause_stops_a_program_that_never_stops_launching)
{
    tell(PROGRAM("p"), "plain 1 x1000000000");
    await_true(launches_seen("p", "plain") > STREAK_LAUNCHES);
    set_paused("p", true);
    await_true(has_stopped_launching());
}

TEST(a_program_that_was_alone_and_always_waited_does_not_hold_a_newcomer)
{
    struct gated_program *program = PROGRAM("p", "--priority", "50", "--no-overlap"), *lower;

    for (int i = 0; i < 20; i++)
        ask(program, "plain 1 x50; sync");
    ask(program, STREAK "plain 1");
    lower = PROGRAM("lower");
    tell(lower, "plain 1; sync");
    assert_is_held(lower, "lower");
    ask(program, "unblock");
    assert_int_equal(await_answer(lower), 0);
}

static long monitor_sleeps(const struct gated_program *program)
{
    static const char script[] = "cd /proc/$0/task && sed -n 's/^voluntary_ctxt_switches://p' "
                                 "\"$(dirname \"$(grep -lx gpuarb-gate */comm)\")/status\"";
    char pid[16];

    snprintf(pid, sizeof(pid), "%d", program->pid);
    RUN(&printed, "sh", "-c", script, pid);
    return strtol(printed.text, NULL, 10);
}

TEST(with_no_daemon_a_launch_does_not_wake_the_monitor)
{
    struct gated_program *program = PROGRAM("p", "--socket", "/nonexistent/socket");

    for (int i = 0; i < 2000; i++)
        ask(program, "plain 1");
    assert_in_range(monitor_sleeps(program), 1, 500);
    assert_int_equal(program_finish(program), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(with_no_daemon_a_launch_does_not_wake_the_monitor),
        GATE_TEST(most_launches_take_the_short_path_and_all_are_counted),
        GATE_TEST(the_default_stream_follows_the_threads_context),
        GATE_TEST(a_failed_launch_keeps_its_error_and_the_job_still_ends),
        GATE_TEST(captured_launches_are_not_counted),
        GATE_TEST(a_lease_takes_the_next_launch),
        GATE_TEST(a_pause_stops_a_program_that_never_stops_launching),
        GATE_TEST(a_program_that_was_alone_and_always_waited_does_not_hold_a_newcomer),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
