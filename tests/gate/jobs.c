/* Which program runs when under the gate, and that no program hangs when another process dies. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/gate/slice_rig.h"
#include "tests/integration/ctl.h"

/* Starts a higher program whose kernel runs until it is told "unblock". */
static struct gated_program *add_busy_rival(const char *option)
{
    struct gated_program *rival = PROGRAM("rival", "--priority", "50", option);

    ask(rival, "plain block");
    await_true(queue_named("rival")->pending);
    return rival;
}

static struct gated_program *add_held_program(void)
{
    struct gated_program *program = PROGRAM("p");

    tell(program, "plain 1; sync");
    assert_is_held(program, "p");
    return program;
}

TEST(even_a_first_launch_waits_until_urgent_work_is_seen_to_end)
{
    struct gated_program *rival = add_busy_rival(NULL), *program = add_held_program();

    ask(rival, "unblock"); /* it never waits for its kernel */
    assert_int_equal(await_answer(program), 0);
    await_true(queue_named("rival")->pending == 0);
    assert_int_equal(queue_named("rival")->ok, 1);
    ask(program, "plain 100 x20; sync"); /* once idle, the rival holds nobody back */
}

TEST(work_on_a_threads_own_stream_is_seen_to_end_after_the_thread)
{
    struct gated_program *rival = PROGRAM("rival", "--priority", "50"), *program;

    ask(rival, "per-thread 1; threads; plain block");
    await_true(queue_named("rival")->pending);
    program = add_held_program();
    ask(rival, "unblock");
    assert_int_equal(await_answer(program), 0);
}

TEST(with_no_rival_a_launch_costs_no_event_and_waits_for_nothing)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "plain block; plain 100 x1000; graph 100; copy 8192");
    assert_int_equal(count_of(program, "events"), 0);
}

TEST(beside_a_rival_little_is_in_flight)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "plain 2000 x10");
    add_idle_rival();
    ask(program, "forget; plain 2000 x40; plain 10 x100; sync");

    assert_in_range(count_of(program, "most_ahead_us"), 0, 2000);
    assert_true(queue_named("p")->used_ns > 0);
    await_true(queue_named("p")->longest_launch_ns >= 1900 * USEC);
}

TEST(a_job_ends_when_its_program_has_waited_for_it)
{
    struct gated_program *program = PROGRAM("p", "--deadline", "1ms");

    for (uint64_t jobs = 1; jobs <= 3; jobs++) {
        ask(program, "plain 5000; sync; sleep 1000");
        await_true(queue_named("p")->late == jobs);
    }
    assert_int_equal(queue_named("p")->pending + queue_named("p")->ok, 0);
}

TEST(a_job_is_late_even_if_the_poll_that_saw_it_end_began_in_time)
{
    struct gated_program *program = PROGRAM("p", "--deadline", "20ms");

    ask(program, "delay-queries 60000; plain 40000");
    await_true(queue_named("p")->late + queue_named("p")->ok);
    assert_int_equal(queue_named("p")->late, 1);
}

TEST(a_job_that_is_over_before_the_daemon_hears_of_it_is_paid_for)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "plain 1; sync");
    await_true(queue_named("p")->ok == 1);
    freeze(shared_daemon.pid);
    ask(program, "plain 200000; sync; sleep 5000");
    kill(shared_daemon.pid, SIGCONT);
    await_true(queue_named("p")->ok == 2);
    assert_true(queue_named("p")->used_ns >= 200 * MSEC);
}

TEST(overlap_lets_lower_work_run_unpaced)
{
    struct gated_program *program = PROGRAM("p");

    add_busy_rival("--overlap");
    ask(program, "plain 100 x100; sync");
    assert_int_equal(count_of(program, "events"), 0);
    assert_int_equal(queue_named("rival")->pending, 1);
}

TEST(short_launches_share_their_events)
{
    struct gated_program *program = PROGRAM("p");
    long before;

    add_idle_rival();
    ask(program, "plain 1 x50; sync");
    before = count_of(program, "events");
    for (int i = 0; i < 64; i++) /* far apart, as from a slow host */
        ask(program, "sleep 100; plain 1");
    assert_in_range(count_of(program, "events") - before, 1, 32);
}

TEST(no_launch_starts_that_would_be_in_the_way_of_a_period)
{
    struct gated_program *program = PROGRAM("p"), *rival;

    /* The gate learns that the graph takes 0.3 s. Only one graph fits before the next release. */
    add_idle_rival();
    ask(program, "plain 1 x3; graph 300000; sync");
    rival = PROGRAM("camera", "--priority", "60", "--period", "550ms");
    ask(rival, "plain 1; sync");
    await_true(queue_named("camera")->ok == 1);
    ask(program, "plain 1 x3; graph 300000; sync; plain 1 x3; graph 300000");
    assert_true(count_of(program, "last_launch_us") - count_of(rival, "last_launch_us") > 500000);
}

TEST(far_from_an_announced_release_a_program_runs_ahead)
{
    struct gated_program *program = PROGRAM("p");

    ask(PROGRAM("camera", "--priority", "60", "--period", "60s"), "plain 1; sync");
    await_true(queue_named("camera")->ok == 1);
    ask(program, "plain 2000 x50");
    assert_in_range(count_of(program, "most_ahead_us"), 4000, 12000);
}

TEST(a_cap_binds_with_no_rival)
{
    struct gated_program *program = PROGRAM("p", "--cap", "25");
    int64_t began = clock_now();

    ask(program, "plain 1000 x60");
    assert_true(clock_now() - began > 120 * MSEC);
}

TEST(a_reservation_overtakes_a_higher_priority)
{
    add_busy_rival(NULL);
    ask(PROGRAM("p", "--period", "20ms", "--budget", "5ms"), "plain 500 x20; sync");
}

TEST(a_lease_is_one_job_and_its_launches_are_paced)
{
    struct gated_program *program = PROGRAM("p"), *rival;

    ask(program, "lease 0; plain 1; sync; sleep 5000; plain 1; sync");
    assert_null(queue_named("p"));
    assert_int_equal(queue_named("lease")->pending, 1);
    rival = add_busy_rival(NULL);
    tell(program, "plain 1; sync; lease end");
    assert_is_held(program, "lease");
    ask(rival, "unblock");
    assert_int_equal(await_answer(program), 0);
    assert_int_equal(queue_named("lease")->ok, 1);
    assert_int_equal(launches_seen("lease", "plain"), 3);

    ask(program, "plain block; lease 0; unblock; threads; plain 1 x5; sync");
    ask(program, "lease end");
    assert_int_equal(launches_seen("p", "plain"), 1);
    assert_int_equal(launches_seen("lease", "plain"), 3 + 20);
    assert_int_equal(program_finish(program), 0);
}

TEST(a_lease_that_outlasts_its_timeout_fails_and_holds_nobody)
{
    struct gated_program *holder = PROGRAM("holder"), *program;

    ask(holder, "lease 50; plain block");
    await_true(queue_named("lease")->pending);
    program = add_held_program();
    ask(holder, "unblock; sync; lease end");
    assert_int_equal(await_answer(program), 0);

    /* The second lease stays open, with its kernel running, until after its timeout. */
    CTL(0, "set", "lease", "--timeout", "200ms");
    ask(holder, "lease 50; plain block");
    await_true(queue_named("lease")->pending || queue_named("lease")->failed);
    ask(program, "plain 1; sync");
    await_true(queue_named("lease")->failed == 1);

    /* The holder's launches go on, and its next lease is an ordinary one. */
    ask(holder, "unblock; plain 1 x3; sync; lease end");
    CTL(0, "set", "lease", "--timeout", "1min");
    ask(holder, "lease 50; plain 1; sync; lease end");
    assert_int_equal(queue_named("lease")->ok, 2);
    assert_int_equal(queue_named("lease")->failed, 1);
}

TEST(a_cancelled_job_is_followed_by_another)
{
    struct gated_program *rival = add_busy_rival(NULL), *program = add_held_program();

    CTL(0, "cancel", "p");
    await_true(queue_named("p")->cancelled == 1);
    assert_is_held(program, "p");
    ask(rival, "unblock");
    assert_int_equal(await_answer(program), 0);
}

TEST(kernels_that_wait_for_later_launches_still_end)
{
    struct gated_program *program = PROGRAM("p");

    add_idle_rival();
    ask(program, "plain block; stream; plain 1 x3; unblock; sync");
    assert_string_equal(queue_named("p")->gate->warning, "");
    ask(program, "plain block; plain 1; unblock; sync");
    assert_contains(queue_named("p")->gate->warning, "late in ending");
}

TEST(half_a_collective_is_not_held_for_ever)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "gpu 1; plain 1; sync; gpu 0; plain 1; sync");
    add_busy_rival(NULL);
    ask(program, "gpu 1; plain block; gpu 0; plain 1; unblock");
    assert_contains(queue_named("p")->gate->warning, "another GPU");
}

TEST(a_holder_that_is_stopped_or_killed_holds_nobody)
{
    struct gated_program *rival = add_busy_rival(NULL), *program = add_held_program();

    freeze(rival->pid);
    assert_int_equal(await_answer(program), 0);
    kill(rival->pid, SIGCONT);
    await_true(queue_named("rival")->stopped[0] == '\0' && queue_named("p")->pending == 0);
    tell(program, "plain 1; sync");
    assert_is_held(program, "p");
    kill(rival->pid, SIGKILL);
    assert_int_equal(await_answer(program), 0);
}

TEST(a_stopped_daemon_holds_nobody_and_takes_up_again)
{
    struct gated_program *program, *newcomer;

    add_busy_rival(NULL);
    program = add_held_program();
    freeze(shared_daemon.pid);
    newcomer = PROGRAM("newcomer");
    tell(newcomer, "plain 1; sync");
    assert_int_equal(await_answer(program), 0);
    for (int i = 0; i < 150; i++) /* more jobs than its page has room for */
        ask(program, "plain 1; sync; sleep 300");
    assert_int_equal(await_answer(newcomer), 0);
    kill(shared_daemon.pid, SIGCONT);
    assert_contains(newcomer->said, "does not answer");

    await_true(queue_named("newcomer") && queue_named("p")->pending == 0 &&
               queue_named("rival")->stopped[0] == '\0');
    tell(program, "plain 1; sync");
    assert_is_held(program, "p");
}

static int count_lines(const char *text)
{
    int lines = 0;

    for (; (text = strchr(text, '\n')); text++)
        lines++;
    return lines;
}

static bool runs_a_job(struct gated_program *program, const struct daemon *daemon)
{
    ask(program, "plain 1; sync");
    return daemon_status(daemon)->queues[0]->ok > 0;
}

/* The daemon lists the queue before the gate has read its answer, and launches go on meanwhile. */
static void start_daemon_for(struct gated_program *program, const char *socket,
                             struct daemon *daemon)
{
    daemon_start(daemon, "{}");
    unlink(socket);
    assert_int_equal(symlink(daemon->socket, socket), 0);
    await_true(daemon_status(daemon)->n_queues == 1);
    assert_int_equal(daemon_status(daemon)->queues[0]->asked->priority, -3);
    await_true(runs_a_job(program, daemon));
    await_true(daemon_status(daemon)->queues[0]->pending == 0);
}

TEST(a_program_runs_without_a_daemon_and_joins_each_that_comes)
{
    char socket[96];
    struct gated_program *program;
    struct daemon daemon;

    snprintf(socket, sizeof(socket), "%s", scratch_path("later"));
    program = PROGRAM("p", "--priority", "-3", "--socket", socket);
    ask(program, "plain 1 x5; gpu 0; sync; sleep 300000; plain 1");
    assert_contains(program->said, "running unmanaged");
    assert_int_equal(count_lines(program->said), 1);

    start_daemon_for(program, socket, &daemon);
    CTL(0, "pause", "p", "--socket", socket);
    tell(program, "plain 1; sync");
    await_true(daemon_status(&daemon)->queues[0]->pending);
    daemon_kill(&daemon);
    assert_int_equal(await_answer(program), 0);

    start_daemon_for(program, socket, &daemon);
    assert_int_equal(count_lines(program->said), 2);
    daemon_stop(&daemon);
    ask(program, "plain 1; sync");
    assert_int_equal(program_finish(program), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(even_a_first_launch_waits_until_urgent_work_is_seen_to_end),
        GATE_TEST(work_on_a_threads_own_stream_is_seen_to_end_after_the_thread),
        GATE_TEST(with_no_rival_a_launch_costs_no_event_and_waits_for_nothing),
        GATE_TEST(beside_a_rival_little_is_in_flight),
        GATE_TEST(a_job_ends_when_its_program_has_waited_for_it),
        GATE_TEST(a_job_is_late_even_if_the_poll_that_saw_it_end_began_in_time),
        GATE_TEST(a_job_that_is_over_before_the_daemon_hears_of_it_is_paid_for),
        GATE_TEST(overlap_lets_lower_work_run_unpaced),
        GATE_TEST(short_launches_share_their_events),
        GATE_TEST(no_launch_starts_that_would_be_in_the_way_of_a_period),
        GATE_TEST(far_from_an_announced_release_a_program_runs_ahead),
        GATE_TEST(a_cap_binds_with_no_rival),
        GATE_TEST(a_reservation_overtakes_a_higher_priority),
        GATE_TEST(a_lease_is_one_job_and_its_launches_are_paced),
        GATE_TEST(a_lease_that_outlasts_its_timeout_fails_and_holds_nobody),
        GATE_TEST(a_cancelled_job_is_followed_by_another),
        GATE_TEST(kernels_that_wait_for_later_launches_still_end),
        GATE_TEST(half_a_collective_is_not_held_for_ever),
        GATE_TEST(a_holder_that_is_stopped_or_killed_holds_nobody),
        GATE_TEST(a_stopped_daemon_holds_nobody_and_takes_up_again),
        GATE_TEST(a_program_runs_without_a_daemon_and_joins_each_that_comes),

        SLICED_TEST(even_a_first_launch_waits_until_urgent_work_is_seen_to_end),
        SLICED_TEST(work_on_a_threads_own_stream_is_seen_to_end_after_the_thread),
        SLICED_TEST(with_no_rival_a_launch_costs_no_event_and_waits_for_nothing),
        SLICED_TEST(a_job_that_is_over_before_the_daemon_hears_of_it_is_paid_for),
        SLICED_TEST(overlap_lets_lower_work_run_unpaced),
        SLICED_TEST(no_launch_starts_that_would_be_in_the_way_of_a_period),
        SLICED_TEST(a_cap_binds_with_no_rival),
        SLICED_TEST(a_reservation_overtakes_a_higher_priority),
        SLICED_TEST(a_lease_is_one_job_and_its_launches_are_paced),
        SLICED_TEST(a_lease_that_outlasts_its_timeout_fails_and_holds_nobody),
        SLICED_TEST(a_cancelled_job_is_followed_by_another),
        SLICED_TEST(half_a_collective_is_not_held_for_ever),
        SLICED_TEST(a_holder_that_is_stopped_or_killed_holds_nobody),
        SLICED_TEST(a_stopped_daemon_holds_nobody_and_takes_up_again),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
