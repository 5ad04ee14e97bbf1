/* What a gated program is charged, which deadlines it misses, and how its ranks affect each other.
 */
#include <signal.h>
#include <stdio.h>

#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

static void stop_for(const struct gated_program *program, int64_t length_ns)
{
    freeze(program->pid);
    sleep_until(clock_now() + length_ns);
    kill(program->pid, SIGCONT);
}

static int64_t final_use(const char *name)
{
    await_true(queue_named(name)->pending == 0);
    return queue_named(name)->used_ns;
}

static void assert_stop_is_free(struct gated_program *program, int64_t stop_ns)
{
    int64_t began = clock_now();

    ask(program, "plain 30000");
    stop_for(program, stop_ns);
    ask(program, "sync");
    assert_in_range(final_use("p"), 25 * MSEC, clock_now() - began - stop_ns / 2);
    assert_int_equal(program_finish(program), 0);
    await_true(!queue_named("p"));
}

TEST(a_stopped_program_pays_for_its_work_and_not_for_the_stop)
{
    assert_stop_is_free(PROGRAM("p", "--cap", "50"), 400 * MSEC);

    /* With no rival and no cap, the daemon charges by the clock, and may notice the stop itself. */
    assert_stop_is_free(PROGRAM("p"), 400 * MSEC);
    assert_stop_is_free(PROGRAM("p"), SILENCE_NS + 200 * MSEC);
}

TEST(work_that_runs_all_through_a_stop_is_paid_for)
{
    struct gated_program *program = PROGRAM("p", "--cap", "90");

    ask(program, "plain block");
    stop_for(program, 300 * MSEC);
    await_true(queue_named("p")->used_ns >= 100 * MSEC);
    ask(program, "sleep 20000; unblock; sync");
    assert_true(final_use("p") >= 300 * MSEC);
}

TEST(a_pause_is_not_charged)
{
    int64_t began = clock_now();
    struct gated_program *program = PROGRAM("p");

    ask(program, "plain block");
    set_paused("p", true);
    tell(program, "unblock; plain 1; sync");
    sleep_until(clock_now() + 300 * MSEC);
    set_paused("p", false);
    assert_int_equal(await_answer(program), 0);
    assert_true(final_use("p") < clock_now() - began - 250 * MSEC);
}

/* Whether a run of very short kernels, with sleeps in between, was billed for under half its time.
 */
static bool pays_less_than_half(struct gated_program *program)
{
    int64_t before_ns = final_use("p"), began = clock_now(), took_ns;

    ask(program, "eager 200 x200; sync");
    took_ns = clock_now() - began;
    return final_use("p") - before_ns < took_ns / 2;
}

TEST(gaps_between_launches_are_recorded_and_not_billed)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "plain 1; sync");
    await_true(pays_less_than_half(program));
    CTL(0, "record", "--last", "60s", "-o", scratch_path("gaps.jsonl"));
    RUN(&printed, "grep", "-c", "gap_ns", scratch_path("gaps.jsonl"));
    assert_int_equal(printed.status, 0);

    add_idle_rival();
    await_true(pays_less_than_half(program));
}

#define THRICE(commands) commands commands commands
#define NINE_REQUESTS THRICE(THRICE("plain 1; sync;"))

static struct gated_program *add_server(const char *deadline)
{
    struct gated_program *server = PROGRAM("p", "--deadline", deadline);

    ask(server, "plain 1; sync");
    await_true(queue_named("p")->ok + queue_named("p")->late == 1);
    return server;
}

TEST(each_of_the_requests_that_come_back_to_back_has_its_own_deadline)
{
    struct gated_program *server = add_server("100ms");

    ask(server, NINE_REQUESTS "plain 120000; sync;" NINE_REQUESTS "sync");
    await_true(queue_named("p")->pending == 0 &&
               queue_named("p")->ok + queue_named("p")->late == 1 + 9 + 1 + 9);
    assert_true(queue_named("p")->late >= 1);
    assert_true(queue_named("p")->ok >= 9);
}

TEST(a_request_also_ends_when_a_poll_finds_it_over)
{
    ask(add_server("60s"), THRICE(THRICE("plain 1; poll;")) "sync");
    await_true(queue_named("p")->pending == 0 && queue_named("p")->ok == 1 + 9);
}

/* The waits are for an idle stream, and stand in for waits on the busy stream's earlier events. */
TEST(requests_are_counted_although_their_stream_never_drains)
{
    ask(add_server("60s"), THRICE("default; plain block; stream; sync;") "sync");
    await_true(queue_named("p")->ok == 1 + 2);
    assert_int_equal(queue_named("p")->pending, 1);
}

TEST(a_request_can_end_while_a_later_one_runs_on_another_stream)
{
    struct gated_program *server = add_server("60s");

    ask(server, "plain 20000; stream; plain block; default; sync");
    await_true(queue_named("p")->ok == 2);
    assert_int_equal(queue_named("p")->pending, 1);
}

TEST(a_late_program_that_never_drains_does_not_keep_the_earliest_deadline)
{
    ask(PROGRAM("batch", "--deadline", "50ms"), "plain block");
    await_true(queue_named("batch")->pending);
    sleep_until(clock_now() + 50 * MSEC);
    ask(PROGRAM("camera", "--deadline", "5ms"), "plain 1; sync; sleep 2000; plain 1; sync");
}

/* Starts another process of the program's run, as a launcher such as torchrun would. */
static struct gated_program *add_rank(struct gated_program *first)
{
    static const char command[] =
        "exec env $(tr '\\0' '\\n' </proc/$1/environ | grep -E '^(LD_PRELOAD|GPUARB_)') $2";
    char pid[16];

    ask(first, "gpu 0");
    snprintf(pid, sizeof(pid), "%d", first->pid);
    return program_exec(WORDS("sh", "-c", command, "sh", pid, build_path("tests/gate/program")));
}

/* The second rank's queue is the newest of that name. */
static struct gated_program *add_second_rank(struct gated_program *first)
{
    struct gated_program *second = add_rank(first);

    ask(first, "plain 1; sync");
    ask(second, "gpu 1; plain 1; sync");
    return second;
}

TEST(a_rank_that_another_waits_for_is_not_held_for_ever)
{
    struct gated_program *first = PROGRAM("p"), *second = add_second_rank(first);

    ask(PROGRAM("rival", "--priority", "50"), "gpu 1; plain block");
    await_true(queue_named("rival")->pending && queue_named("p")->pending == 0);
    tell(second, "plain 1; sync");
    assert_is_held(second, "p");
    ask(first, "plain block");
    assert_int_equal(await_answer(second), 0);
}

TEST(a_capped_rank_that_another_waits_for_goes_and_pays)
{
    struct gated_program *first = PROGRAM("p", "--cap", "1"), *second = add_second_rank(first);

    ask(first, "plain block");
    ask(second, "plain 400000; sync"); /* its cap takes 40 s to pay for this */
    ask(second, "plain 20000; sync");
    assert_true(final_use("p") >= 400 * MSEC + 15 * MSEC);
}

TEST(a_paused_rank_stays_paused)
{
    struct gated_program *first = PROGRAM("p"), *second = add_second_rank(first);

    set_paused("p", true);
    tell(second, "plain 1; sync");
    ask(first, "plain block; sleep 200000");
    assert_is_held(second, "p");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(a_stopped_program_pays_for_its_work_and_not_for_the_stop),
        GATE_TEST(work_that_runs_all_through_a_stop_is_paid_for),
        GATE_TEST(a_pause_is_not_charged),
        GATE_TEST(gaps_between_launches_are_recorded_and_not_billed),
        GATE_TEST(each_of_the_requests_that_come_back_to_back_has_its_own_deadline),
        GATE_TEST(a_request_also_ends_when_a_poll_finds_it_over),
        GATE_TEST(requests_are_counted_although_their_stream_never_drains),
        GATE_TEST(a_request_can_end_while_a_later_one_runs_on_another_stream),
        GATE_TEST(a_late_program_that_never_drains_does_not_keep_the_earliest_deadline),
        GATE_TEST(a_rank_that_another_waits_for_is_not_held_for_ever),
        GATE_TEST(a_capped_rank_that_another_waits_for_goes_and_pays),
        GATE_TEST(a_paused_rank_stays_paused),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
