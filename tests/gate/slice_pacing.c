/* How a program that the hardware can preempt is paced and billed. */
#include "tests/gate/slice_rig.h"
#include "tests/integration/ctl.h"

TEST(a_preemptible_program_is_not_paced_and_its_copy_is_not_cut)
{
    struct gated_program *low = start_pair().low;
    long events, copies;

    await_true(pacing_of(low) == UNPACED);
    events = count_of(low, "events");
    copies = count_of(low, "copies");
    ask(low, "plain block; plain 100 x1000; graph 100; copy 9001");
    assert_int_equal(count_of(low, "events"), events);
    assert_int_equal(count_of(low, "copies"), copies + 1);
    assert_int_equal(count_of(low, "largest_copy"), 9001 * KIB);
}

TEST(under_a_cap_it_is_paced_loosely_and_its_copy_is_still_not_cut)
{
    struct gated_program *low = start_pair().low;

    CTL(0, "set", "low", "--cap", "90");
    await_true(pacing_of(low) == LOOSELY_PACED);
    ask(low, "forget; copy 9001; sync");
    assert_int_equal(count_of(low, "largest_copy"), 9001 * KIB);
    assert_true(status_shows("low", SHORT_SLICE, BECAUSE_BELOW));
}

TEST(beside_an_equal_it_is_paced_loosely)
{
    struct gated_program *low = start_pair().low, *peer = JOINED("peer", NULL);

    await_true(pacing_of(low) == LOOSELY_PACED);
    assert_int_equal(program_finish(peer), 0);
    await_true(pacing_of(low) == UNPACED);
}

static enum pacing pacing_after(struct pair pair, const char *request)
{
    ask(pair.top, "%s; sleep 2000", request);
    return pacing_of(pair.low);
}

TEST(a_request_with_many_waits_has_its_neighbour_paced_tightly)
{
    const char *one_wait = "plain 50 x6; sync";
    const char *many_waits = "plain 50; sync; plain 50; sync; plain 50; sync; plain 50; sync; "
                             "plain 50; sync; plain 50; sync";
    struct pair pair = start_pair();

    await_true(pacing_after(pair, one_wait) == UNPACED);
    await_true(pacing_after(pair, many_waits) == TIGHTLY_PACED &&
               status_shows("low", DEFAULT_SLICE, "quicker than preempting"));
    ask(pair.low, "graph 20000 x8; sync");
    await_true(pacing_after(pair, many_waits) == TIGHTLY_PACED &&
               status_shows("low", SHORT_SLICE, BECAUSE_BELOW));
    await_true(pacing_after(pair, one_wait) == UNPACED);
}

/* Returns once the daemon has granted the top program's kernel, which runs until "unblock". */
static void preempt(struct pair pair)
{
    int64_t held_ns = queue_named("low")->held_ns;

    ask(pair.top, "plain block");
    await_true(queue_named("top")->pending && queue_named("low")->held_ns > held_ns);
}

static void finish_job(struct gated_program *program, const char *name)
{
    ask(program, "unblock; sync");
    await_true(!queue_named(name)->pending);
}

TEST(the_time_for_which_a_kernel_was_preempted_is_not_billed)
{
    const int64_t running_ns = 100 * MSEC, preempted_ns = 500 * MSEC;
    struct pair pair = start_pair();
    int64_t before_ns = queue_named("low")->used_ns, began = clock_now(), billed_ns;

    ask(pair.low, "plain block");
    await_true(queue_named("low")->used_ns - before_ns >= running_ns);
    preempt(pair);
    sleep_until(clock_now() + preempted_ns);
    finish_job(pair.top, "top");
    finish_job(pair.low, "low");

    billed_ns = queue_named("low")->used_ns - before_ns;
    assert_in_range(billed_ns, running_ns, clock_now() - began - preempted_ns * 3 / 4);
}

/* Status has the gate's estimate of a launch once that launch has ended. */
static bool expects_long_graph(struct pair pair, bool preempted)
{
    ask(pair.low, "plain 1 x3; graph block+30000");
    await_true(queue_named("low")->pending);
    if (preempted) {
        preempt(pair);
        finish_job(pair.top, "top");
    }
    finish_job(pair.low, "low");
    return queue_named("low")->longest_launch_ns >= 15 * MSEC;
}

TEST(a_launch_that_spans_a_hold_teaches_no_cost)
{
    struct pair pair = start_pair();

    JOINED("peer", NULL); /* only a paced launch is timed */
    await_true(pacing_of(pair.low) == LOOSELY_PACED);
    assert_false(expects_long_graph(pair, true));
    assert_false(expects_long_graph(pair, true));
    await_true(expects_long_graph(pair, false));
}

static void run_frame(void *program)
{
    ask(program, "plain 100; sync");
}

TEST(a_periodic_program_at_the_top_preloads_its_context)
{
    struct gated_program *camera = JOINED("camera", "--priority", "50", "--period", "100ms");

    await_slice("camera", DEFAULT_SLICE, BECAUSE_UNRANKED);
    assert_false(preloads_after(run_frame, camera, camera->pid, 100 * MSEC));
    assert_int_equal(count_of(camera, "events"), 0);
    JOINED("low", NULL);
    await_true(preloads_after(run_frame, camera, camera->pid, 100 * MSEC));
}

/* Without preemption the reservation would wait for max_blocking, which no test outlasts. */
TEST(a_reservation_is_granted_beside_an_endless_kernel)
{
    struct gated_program *low, *reserved;

    daemon_stop(&shared_daemon);
    start_sliced_daemon("{\"max_blocking\": \"40s\"}");
    reserved = JOINED("reserved", "--period", "60s", "--budget", "5s");
    low = JOINED("low", "--priority", "50");
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    await_slice("reserved", ANY_LONG_SLICE, BECAUSE_TOP);

    ask(low, "plain block");
    await_true(queue_named("low")->pending);
    for (uint64_t jobs = 2; jobs <= 4; jobs++) {
        ask(reserved, "plain 500 x4; sync");
        await_true(queue_named("reserved")->ok >= jobs && !queue_named("reserved")->pending);
    }
    assert_int_equal(queue_named("low")->pending, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SLICED_TEST(a_preemptible_program_is_not_paced_and_its_copy_is_not_cut),
        SLICED_TEST(under_a_cap_it_is_paced_loosely_and_its_copy_is_still_not_cut),
        SLICED_TEST(beside_an_equal_it_is_paced_loosely),
        SLICED_TEST(a_request_with_many_waits_has_its_neighbour_paced_tightly),
        SLICED_TEST(the_time_for_which_a_kernel_was_preempted_is_not_billed),
        SLICED_TEST(a_launch_that_spans_a_hold_teaches_no_cost),
        SLICED_TEST(a_periodic_program_at_the_top_preloads_its_context),
        SLICED_TEST(a_reservation_is_granted_beside_an_endless_kernel),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
