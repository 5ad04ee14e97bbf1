/* Time slices and gated programs, on the modelled GPU. */
#include "tests/simulator/rig.h"

static int64_t wait_of(const char *queue, size_t job)
{
    return result_of(queue, job)->start_ns - result_of(queue, job)->release_ns;
}

static int64_t longest_wait(const char *queue, size_t first_job, size_t end_job)
{
    int64_t longest_ns = 0;

    for (size_t job = first_job; job < end_job; job++)
        longest_ns = MAX(longest_ns, wait_of(queue, job));
    return longest_ns;
}

/* clang-format off */

/* A queue with a worker of its own, and the jobs of a program under the gate. */
#define APART(name, terms) TENANT(name, "") QUEUE(name, ",'tenant':'" name "'" terms)
#define GATED_JOBS(queue, terms, steps) JOBS(queue, ",'leased':true" terms, steps)

#define ONE_BLOCK(count, ns) "{'count':" #count ",'kernel_ns':" #ns ",'block_ns':" #ns "}"

TEST(urgent_work_preempts_a_kernel_of_80_ms)
{
#define BESIDE_80_MS                                                                               \
    APART("urgent", ",'priority':50")                                                              \
    APART("bulk", "")                                                                              \
    JOBS("urgent", ",'count':3,'release_ns':5e6,'every_ns':2e7", KERNELS(1, 5e6))                  \
    JOBS("bulk", "", ONE_BLOCK(1, 8e7))

    play_modelled(BESIDE_80_MS);
    assert_timeline("urgent  .....00000...............11111...............22222..............................................\n"
                    "bulk    00000......00000000000000......00000000000000......000000000000000000000000000000000000000000000\n");
    play_without_preemption(BESIDE_80_MS);
    assert_true(latency_of("urgent", 0) > 10 * MSEC);
}

TEST(the_wait_is_a_short_slice_and_a_switch_whatever_the_neighbour_runs)
{
#define SERVER_BESIDE(steps)                                                                       \
    QUEUE("server", ",'priority':50")                                                              \
    QUEUE("trainer", "")                                                                           \
    GATED_JOBS("server", ",'count':50,'release_ns':1e7,'every_ns':10.007e6", KERNELS(1, 1e6))      \
    GATED_JOBS("trainer", ",'count':8", steps)
    static const char *const traces[] = {
        SERVER_BESIDE(KERNELS(2000, 4e4)),
        SERVER_BESIDE(ONE_BLOCK(30, 2.8e6)),
        SERVER_BESIDE(ONE_BLOCK(1, 8e7)),
    };

    for (size_t i = 0; i < ARRAY_SIZE(traces); i++) {
        play_modelled(traces[i]);
        for (size_t job = 0; job < 50; job++)
            assert_in_range(wait_of("server", job), 135 * USEC, 345 * USEC);
        assert_true(longest_wait("server", 0, 50) > 310 * USEC);
    }
}

TEST(a_short_slice_costs_nothing_while_the_higher_context_is_idle)
{
#define BELOW_AN_IDLE_QUEUE                                                                        \
    APART("idle", ",'priority':50") APART("bulk", "") JOBS("bulk", "", ONE_BLOCK(1, 8e7))
    int64_t latency_ns;

    play_without_preemption(BELOW_AN_IDLE_QUEUE);
    latency_ns = latency_of("bulk", 0);
    play_modelled(BELOW_AN_IDLE_QUEUE);
    assert_true(used_a_short_slice());
    assert_int_equal(latency_of("bulk", 0), latency_ns);
}

TEST(two_busy_contexts_spend_part_of_each_slice_on_being_restored)
{
    static const struct { int64_t slice_us, percent; } measured[] = {
        { 128, 8 }, { 250, 21 }, { 500, 31 }, { 2048, 42 },
    };
    struct machine machine = hopper_machine;

    for (size_t i = 0; i < ARRAY_SIZE(measured); i++) {
        machine.time_slice_ns = measured[i].slice_us * USEC;
        play_on(&machine, &policy_off, QUEUE("a", "") JOBS("a", "", KERNELS(1, 1e9))
                                      QUEUE("b", "") JOBS("b", "", KERNELS(1, 1e9)));
        assert_in_range(time_of("a", 0, SEC), (measured[i].percent * 10 - 25) * MSEC,
                        (measured[i].percent * 10 + 25) * MSEC);
    }
}

TEST(the_middle_of_three_priorities_waits_for_short_launches_to_drain)
{
    play_modelled(APART("high", ",'priority':2") APART("middle", ",'priority':1") APART("low", "")
                  JOBS("high", ",'release_ns':9e6", KERNELS(1, 3e6))
                  JOBS("middle", ",'release_ns':4.2e6", KERNELS(1, 6e6))
                  JOBS("low", "", KERNELS(10, 1e6)));
    assert_timeline("high    .........000........\n"
                    "middle  .....0000...000.....\n"
                    "low     00000..........00000\n");
    assert_true(wait_of("high", 0) < PREEMPTION_NS);
}

TEST(the_middle_of_three_priorities_learns_to_preempt_long_launches)
{
    play_modelled(APART("high", ",'priority':2") APART("middle", ",'priority':1") APART("low", "")
                  JOBS("high", ",'count':40,'release_ns':2e6,'every_ns':1e7", KERNELS(1, 5e5))
                  JOBS("middle", ",'count':10,'release_ns':5e6,'every_ns':4e7", KERNELS(1, 1e6))
                  JOBS("low", "", ONE_BLOCK(6, 8e7)));
    assert_true(longest_wait("high", 0, 40) < PREEMPTION_NS);
    assert_true(longest_wait("middle", 0, 1) < 10 * MSEC);
    assert_true(longest_wait("middle", 1, 10) < PREEMPTION_NS);
}

TEST(a_reservation_holds_beside_a_preemptible_launch_of_any_length)
{
#define RESERVED_BESIDE(steps)                                                                     \
    APART("control", ",'priority':-9,'period_ns':1e7,'deadline_ns':3e6,'budget_ns':2e6")           \
    APART("hog", ",'priority':99")                                                                 \
    JOBS("control", ",'count':100,'release_ns':5e6,'every_ns':1e7", KERNELS(5, 3e5))               \
    JOBS("hog", "", steps)
    static const char *const traces[] = {
        RESERVED_BESIDE(ONE_BLOCK(200, 9e6)),
        RESERVED_BESIDE(ONE_BLOCK(20, 8e7)),
        RESERVED_BESIDE(ONE_BLOCK(1, 5e9)),
    };

    for (size_t i = 0; i < ARRAY_SIZE(traces); i++) {
        play_modelled(traces[i]);
        assert_int_equal(count_outcomes("control", GPUARB_OK), 100);
        play_without_preemption(traces[i]);
        assert_true(count_outcomes("control", GPUARB_LATE) > 0);
    }
}

TEST(a_timeout_counts_only_the_time_that_a_kernel_was_not_preempted)
{
#define BELOW_A_SATURATING_RIVAL(terms, ns)                                                        \
    APART("rival", ",'priority':50" terms)                                                         \
    APART("slow", ",'timeout_ns':1e8")                                                             \
    JOBS("rival", ",'count':200,'release_ns':1e7", KERNELS(1, 5e6))                                \
    JOBS("slow", "", ONE_BLOCK(1, ns))

    play_modelled(BELOW_A_SATURATING_RIVAL("", 8e7));
    assert_int_equal(result_of("slow", 0)->outcome, GPUARB_OK);
    assert_true(latency_of("slow", 0) > SEC);

    /* Below a rival that allows overlap, the job keeps its grant but gets little of the GPU. */
    play_modelled(BELOW_A_SATURATING_RIVAL(",'overlap':true", 8e7));
    assert_int_equal(result_of("slow", 0)->outcome, GPUARB_OK);
    assert_true(latency_of("slow", 0) > 300 * MSEC);

    play_modelled(BELOW_A_SATURATING_RIVAL("", 15e7));
    assert_int_equal(result_of("slow", 0)->outcome, GPUARB_FAILED);
}

/* This server has the GPU for two fifths of the time. */
#define BUSY_SERVER                                                                                \
    APART("server", ",'priority':50")                                                              \
    JOBS("server", ",'count':200,'every_ns':2e7", KERNELS(1, 8e6))

TEST(a_cap_is_not_charged_for_preempted_time)
{
    play_modelled(BUSY_SERVER APART("capped", ",'cap':30")
                  JOBS("capped", ",'count':100", ONE_BLOCK(1, 3e7)));
    assert_in_range(time_of("capped", 0, 4 * SEC), 1150 * MSEC, 1250 * MSEC);
}

TEST(shares_are_not_charged_for_preempted_time)
{
    int64_t lengthy_ns, brief_ns;

    play_modelled(BUSY_SERVER
                  APART("lengthy", "") JOBS("lengthy", ",'count':100", ONE_BLOCK(1, 3e7))
                  APART("brief", "") JOBS("brief", ",'count':100", KERNELS(300, 1e5)));
    lengthy_ns = time_of("lengthy", 0, 4 * SEC);
    brief_ns = time_of("brief", 0, 4 * SEC);
    assert_true(lengthy_ns + brief_ns > 2 * SEC);
    assert_in_range(100 * lengthy_ns / (lengthy_ns + brief_ns), 47, 52);
    assert_in_range(100 * billed_to("lengthy") / time_of("lengthy", 0, NEVER), 98, 103);
    assert_in_range(100 * billed_to("brief") / time_of("brief", 0, NEVER), 98, 106);
}

TEST(a_period_hides_the_context_switch)
{
#define PERIODIC_SERVER(terms)                                                                     \
    QUEUE("server", ",'priority':50" terms)                                                        \
    QUEUE("trainer", "")                                                                           \
    GATED_JOBS("server", ",'count':20,'release_ns':1e7,'every_ns':1e7", KERNELS(1, 1e6))           \
    GATED_JOBS("trainer", ",'count':4", KERNELS(800, 8e4))

    play_modelled(PERIODIC_SERVER(""));
    assert_true(wait_of("server", 10) > 200 * USEC);
    play_modelled(PERIODIC_SERVER(",'period_ns':1e7"));
    assert_int_equal(longest_wait("server", 2, 20), hopper_machine.launch_ns);
    assert_true(time_of("trainer", 50 * MSEC, 200 * MSEC) > 120 * MSEC);
}

TEST(a_gated_job_starts_on_a_pregrant_and_takes_its_kernel_times)
{
    play_modelled(QUEUE("program", "") GATED_JOBS("program", ",'release_ns':5e6", KERNELS(400, 1e4)));
    assert_int_equal(latency_of("program", 0), hopper_machine.launch_ns + 4 * MSEC);
}

TEST(a_gated_job_keeps_the_gaps_between_its_launches)
{
    play_modelled(QUEUE("program", "") GATED_JOBS("program", "", "{'count':100,'kernel_ns':1e4,'gap_ns':4e4}"));
    assert_in_range(latency_of("program", 0), 4900 * USEC, 5200 * USEC);
    assert_in_range(time_of("program", 0, 10 * MSEC), MSEC, 1200 * USEC);
}

TEST(a_gated_job_has_no_default_timeout)
{
    play_modelled(QUEUE("program", "") GATED_JOBS("program", "", KERNELS(2, 1e10)));
    assert_int_equal(result_of("program", 0)->outcome, GPUARB_OK);
}

TEST(without_preemption_the_gate_paces_launches_but_cannot_slice_them)
{
    play_without_preemption(SERVER_BESIDE(KERNELS(2000, 4e4)));
    assert_in_range(longest_wait("server", 0, 50), 135 * USEC, 250 * USEC);
    play_without_preemption(SERVER_BESIDE("{'count':30,'kernel_ns':2.8e6,'sliceable':true}"));
    assert_true(longest_wait("server", 0, 50) > 1500 * USEC);
}

/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urgent_work_preempts_a_kernel_of_80_ms),
        cmocka_unit_test(the_wait_is_a_short_slice_and_a_switch_whatever_the_neighbour_runs),
        cmocka_unit_test(a_short_slice_costs_nothing_while_the_higher_context_is_idle),
        cmocka_unit_test(two_busy_contexts_spend_part_of_each_slice_on_being_restored),
        cmocka_unit_test(the_middle_of_three_priorities_waits_for_short_launches_to_drain),
        cmocka_unit_test(the_middle_of_three_priorities_learns_to_preempt_long_launches),
        cmocka_unit_test(a_reservation_holds_beside_a_preemptible_launch_of_any_length),
        cmocka_unit_test(a_timeout_counts_only_the_time_that_a_kernel_was_not_preempted),
        cmocka_unit_test(a_cap_is_not_charged_for_preempted_time),
        cmocka_unit_test(shares_are_not_charged_for_preempted_time),
        cmocka_unit_test(a_period_hides_the_context_switch),
        cmocka_unit_test(a_gated_job_starts_on_a_pregrant_and_takes_its_kernel_times),
        cmocka_unit_test(a_gated_job_keeps_the_gaps_between_its_launches),
        cmocka_unit_test(a_gated_job_has_no_default_timeout),
        cmocka_unit_test(without_preemption_the_gate_paces_launches_but_cannot_slice_them),
    };

    return cmocka_run_group_tests(tests, NULL, forget_play);
}
