/* Which time slice each program under the gate gets, and when it gets its default back. */
#include <signal.h>
#include <unistd.h>

#include "tests/gate/slice_rig.h"
#include "tests/integration/ctl.h"

TEST(a_program_that_is_alone_has_the_default)
{
    JOINED("p", "--priority", "50");
    await_slice("p", DEFAULT_SLICE, BECAUSE_UNRANKED);
    assert_string_equal(daemon_status(&shared_daemon)->devices[0]->no_preemption, "");
}

TEST(the_default_comes_back_when_the_rival_exits)
{
    struct pair pair = start_pair();

    assert_int_equal(program_finish(pair.top), 0);
    await_slice("low", DEFAULT_SLICE, BECAUSE_UNRANKED);

    JOINED("lower", "--priority", "-1");
    await_slice("low", ANY_LONG_SLICE, BECAUSE_TOP);
    await_slice("lower", SHORT_SLICE, BECAUSE_BELOW);
    kill(pair.low->pid, SIGKILL);
    await_slice("lower", DEFAULT_SLICE, BECAUSE_UNRANKED);
}

TEST(equals_at_the_top_keep_the_default)
{
    start_pair();
    JOINED("peer", "--priority", "50");
    await_slice("top", DEFAULT_SLICE, BECAUSE_UNRANKED);
    await_slice("peer", DEFAULT_SLICE, BECAUSE_UNRANKED);
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
}

TEST(slices_follow_a_change_of_priority)
{
    start_pair();
    CTL(0, "set", "low", "--priority", "50");
    await_slice("low", DEFAULT_SLICE, BECAUSE_UNRANKED);
    await_slice("top", DEFAULT_SLICE, BECAUSE_UNRANKED);
    CTL(0, "set", "low", "--priority", "60");
    await_slice("low", ANY_LONG_SLICE, BECAUSE_TOP);
    await_slice("top", SHORT_SLICE, BECAUSE_BELOW);
}

/* The program's first GPU is the daemon's second, so only a UUID can tell which is meant. */
TEST(only_the_groups_on_the_contested_gpu_change)
{
    struct gated_program *low =
        JOINED("low", "--", "env", "CUDA_VISIBLE_DEVICES=1,0", build_path("tests/gate/program"));
    struct gated_program *top = JOINED("top", "--priority", "50");

    await_slice("low", DEFAULT_SLICE, BECAUSE_UNRANKED);
    await_slice("top", DEFAULT_SLICE, BECAUSE_UNRANKED);
    ask(low, "gpu 1; plain 1; sync");
    assert_int_equal(queue_named("low")->granted->device, 0);
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    await_slice("top", ANY_LONG_SLICE, BECAUSE_TOP);
    assert_true(device_holds(low->pid, 1, DEFAULT_SLICE));

    ask(top, "gpu 1; plain 1; sync");
    await_true(device_holds(low->pid, 1, SHORT_SLICE));
}

TEST(two_equals_below_the_top_are_both_short_and_never_both_have_work)
{
    struct pair pair = start_pair();
    struct gated_program *peer = JOINED("peer", "--no-overlap");

    await_slice("peer", SHORT_SLICE, BECAUSE_BELOW);
    tell(pair.low, "plain 500 x600; sync");
    ask(peer, "plain 500 x600; sync");
    assert_int_equal(await_answer(pair.low), 0);
    assert_int_equal(nvidiactl->clashes, 0);
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
}

TEST(with_three_priorities_the_lower_two_are_short_and_never_both_have_work)
{
    struct pair pair = start_pair();
    struct gated_program *middle = JOINED("middle", "--priority", "10", "--no-overlap");

    await_slice("middle", SHORT_SLICE, BECAUSE_BELOW);
    await_slice("top", ANY_LONG_SLICE, BECAUSE_TOP);
    tell(pair.low, "plain 500 x600; sync");
    for (int i = 0; i < 200; i++) /* some begin just as the daemon gives the low program its turn */
        ask(middle, "plain 500; sync; sleep %d", i % 20 * 25);
    assert_int_equal(await_answer(pair.low), 0);
    assert_int_equal(nvidiactl->clashes, 0);

    ask(pair.top, "plain block");
    await_true(queue_named("top")->pending && !queue_named("middle")->pending);
    tell(middle, "plain 1; sync");
    assert_is_held(middle, "middle");
}

TEST(a_program_in_the_middle_does_not_wait_for_ever_behind_an_endless_kernel)
{
    struct pair pair = start_pair();
    struct gated_program *middle = JOINED("middle", "--priority", "10");

    await_slice("middle", SHORT_SLICE, BECAUSE_BELOW);
    ask(pair.low, "plain block");
    await_true(queue_named("low")->pending);
    ask(middle, "plain 1; sync");
    await_slice("middle", DEFAULT_SLICE, "");
}

TEST(the_default_comes_back_when_the_daemon_is_killed_and_the_next_sets_slices_again)
{
    struct pair pair = start_pair();

    daemon_kill(&shared_daemon);
    await_true(device_holds(pair.low->pid, 0, DEFAULT_SLICE));
    await_true(device_holds(pair.top->pid, 0, DEFAULT_SLICE));
    start_sliced_daemon("{}");
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    await_slice("top", ANY_LONG_SLICE, BECAUSE_TOP);
}

/* A program notices only while it has work. One has it from before, and one begins afterwards. */
TEST(the_default_comes_back_while_the_daemon_is_stopped)
{
    struct pair pair = start_pair();

    ask(pair.low, "plain block");
    await_true(queue_named("low")->pending);
    freeze(shared_daemon.pid);
    ask(pair.top, "plain 1; sync");
    await_true(device_holds(pair.low->pid, 0, DEFAULT_SLICE));
    await_true(device_holds(pair.top->pid, 0, DEFAULT_SLICE));
    kill(shared_daemon.pid, SIGCONT);
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    await_slice("top", ANY_LONG_SLICE, BECAUSE_TOP);
}

static void reload(const char *config)
{
    int socket = raw_greet(&shared_daemon);

    rewrite_config(&shared_daemon, config);
    assert_int_equal(raw_call(socket, &REQUEST(RELOAD, reload, EMPTY), -1)->body_case,
                     GPUARB__REPLY__BODY_RELOADED);
    close(socket);
}

TEST(a_reload_turns_preemption_off_and_on)
{
    struct pair pair = start_pair();

    reload("{\"preemption\": false}");
    await_slice("low", DEFAULT_SLICE, "");
    await_slice("top", DEFAULT_SLICE, "");
    assert_contains(daemon_status(&shared_daemon)->devices[0]->no_preemption, "turns it off");
    await_true(pacing_of(pair.low) == TIGHTLY_PACED);

    reload("{}");
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    await_true(pacing_of(pair.low) == UNPACED);
}

TEST(nobody_is_short_beside_a_busy_lease_that_has_no_gate)
{
    struct gated_program *bare = program_exec(WORDS(build_path("tests/gate/program")));

    start_pair();
    ask(bare, "lease 0; plain 1; sync");
    await_slice("lease", DEFAULT_SLICE, "does not run under `gpuarbctl run`");
    await_slice("low", DEFAULT_SLICE, "cannot set its own slice");
    sleep_until(clock_now() + 1500 * MSEC); /* past the second for which work is remembered */
    assert_true(status_shows("low", DEFAULT_SLICE, "cannot set its own slice"));
    ask(bare, "lease end");
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    assert_non_null(queue_named("lease"));
}

TEST(a_lease_under_the_gate_gets_a_slice)
{
    struct gated_program *program = PROGRAM("p");

    start_pair();
    ask(program, "lease 0; plain 1; sync");
    await_slice("lease", SHORT_SLICE, BECAUSE_BELOW);
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    ask(program, "lease end");
    CTL(0, "set", "lease", "--priority", "60");
    await_slice("lease", ANY_LONG_SLICE, BECAUSE_TOP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SLICED_TEST(a_program_that_is_alone_has_the_default),
        SLICED_TEST(the_default_comes_back_when_the_rival_exits),
        SLICED_TEST(equals_at_the_top_keep_the_default),
        SLICED_TEST(slices_follow_a_change_of_priority),
        SLICED_TEST(only_the_groups_on_the_contested_gpu_change),
        SLICED_TEST(two_equals_below_the_top_are_both_short_and_never_both_have_work),
        SLICED_TEST(with_three_priorities_the_lower_two_are_short_and_never_both_have_work),
        SLICED_TEST(a_program_in_the_middle_does_not_wait_for_ever_behind_an_endless_kernel),
        SLICED_TEST(
            the_default_comes_back_when_the_daemon_is_killed_and_the_next_sets_slices_again),
        SLICED_TEST(the_default_comes_back_while_the_daemon_is_stopped),
        SLICED_TEST(a_reload_turns_preemption_off_and_on),
        SLICED_TEST(nobody_is_short_beside_a_busy_lease_that_has_no_gate),
        SLICED_TEST(a_lease_under_the_gate_gets_a_slice),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
