/* Checks which job runs when, on the ideal machine. */
#include "tests/simulator/rig.h"

/* clang-format off */

#define URGENT_BESIDE_BULK                                                                         \
    QUEUE("urgent", ",'priority':50")                                                              \
    QUEUE("bulk", "")                                                                              \
    JOBS("urgent", ",'release_ns':3e6", KERNELS(3, 1e6))                                           \
    JOBS("bulk", "", KERNELS(5, 2e6))

TEST(higher_priority_gets_in_when_a_kernel_ends)
{
    play(URGENT_BESIDE_BULK);
    assert_timeline("urgent  ....000......\n"
                    "bulk    0000...000000\n");
}

TEST(fifo_runs_whole_jobs_and_off_takes_turns)
{
    play_on(&ideal_machine, &policy_fifo, URGENT_BESIDE_BULK);
    assert_timeline("urgent  ..........000\n"
                    "bulk    0000000000...\n");
    play_on(&ideal_machine, &policy_off, URGENT_BESIDE_BULK);
    assert_timeline("urgent  ......0..0..0\n"
                    "bulk    000000.00.00.\n");
}

TEST(the_earliest_deadline_goes_first_and_late_jobs_may_be_skipped)
{
    play(QUEUE("loose", ",'deadline_ns':2e7")
         QUEUE("tight", ",'deadline_ns':3e6,'on_late':'skip'")
         JOBS("loose", "", KERNELS(4, 1e6))
         JOBS("tight", ",'release_ns':1e6,'count':3", KERNELS(2, 1e6)));
    assert_timeline("loose   0....000\n"
                    "tight   .0011...\n");
    assert_int_equal(result_of("tight", 0)->outcome, GPUARB_OK);
    assert_int_equal(result_of("tight", 1)->outcome, GPUARB_LATE);
    assert_int_equal(result_of("tight", 2)->outcome, GPUARB_SKIPPED);
}

TEST(a_job_may_overtake_only_in_an_out_of_order_queue)
{
#define SLOW_THEN_URGENT(terms)                                                                    \
    QUEUE("queue", terms)                                                                          \
    JOBS("queue", "", KERNELS(4, 1e6))                                                             \
    JOBS("queue", ",'release_ns':2e6,'priority':9", KERNELS(2, 1e6))

    play(SLOW_THEN_URGENT(""));
    assert_timeline("queue   000011\n");
    play(SLOW_THEN_URGENT(",'out_of_order':true"));
    assert_timeline("queue   001100\n");
}

TEST(a_reservation_outranks_any_priority)
{
    play(QUEUE("control", ",'priority':-99,'period_ns':1e7,'budget_ns':3e6")
         QUEUE("hog", ",'priority':99")
         JOBS("control", ",'count':3,'every_ns':1e7", KERNELS(3, 1e6))
         JOBS("hog", "", KERNELS(16, 1e6)));
    assert_timeline("control 000.......111.......222..\n"
                    "hog     ...0000000...0000000...00\n");
}

TEST(reservations_go_by_their_deadlines)
{
    play(QUEUE("slow", ",'priority':9,'period_ns':2e7,'budget_ns':8e6")
         QUEUE("fast", ",'period_ns':5e6,'budget_ns':2e6")
         JOBS("slow", "", KERNELS(8, 1e6))
         JOBS("fast", ",'count':4,'every_ns':5e6", KERNELS(2, 1e6)));
    assert_timeline("slow    ..000..000..00...\n"
                    "fast    00...11...22...33\n");
}

TEST(an_overrun_hurts_only_its_own_queue)
{
    play(QUEUE("greedy", ",'period_ns':1e7,'budget_ns':2e6,'deadline_ns':5e6")
         QUEUE("modest", ",'period_ns':1e7,'budget_ns':3e6")
         QUEUE("hog", ",'priority':1")
         JOBS("greedy", "", KERNELS(9, 1e6))
         JOBS("modest", ",'count':3,'every_ns':1e7", KERNELS(3, 1e6))
         JOBS("hog", "", KERNELS(12, 1e6)));
    assert_timeline("greedy  00........00........00.....000\n"
                    "modest  ..000.......111.......222.....\n"
                    "hog     .....00000.....00000.....00...\n");
    assert_int_equal(count_outcomes("modest", GPUARB_OK), 3);
}

TEST(many_small_jobs_win_no_more_than_the_budget)
{
    play(QUEUE("chatty", ",'period_ns':1e7,'budget_ns':2e6")
         QUEUE("hog", ",'priority':1")
         JOBS("chatty", ",'count':1000,'every_ns':1e6", KERNELS(1, 5e5))
         JOBS("hog", "", KERNELS(2000, 5e5)));
    assert_in_range(time_of("chatty", 0, SEC), 198 * MSEC, 202 * MSEC);
}

#define PERIODIC(terms, count)                                                                     \
    QUEUE("camera", ",'priority':50" terms)                                                        \
    QUEUE("train", "")                                                                             \
    JOBS("camera", ",'count':" #count ",'every_ns':1e7", KERNELS(2, 1e6))

TEST(a_period_clears_the_way)
{
    play(PERIODIC("", 3) JOBS("train", "", KERNELS(6, 3e6)));
    assert_timeline("camera  00.........11.........22\n"
                    "train   ..000000000..000000000..\n");
    play(PERIODIC(",'period_ns':1e7", 3) JOBS("train", "", KERNELS(6, 3e6)));
    assert_timeline("camera  00........11........22......\n"
                    "train   ..000000....000000....000000\n");
}

TEST(a_kernel_that_fits_no_gap_starts_as_one_opens)
{
    play(PERIODIC(",'period_ns':1e7", 3) JOBS("train", ",'release_ns':5e6", KERNELS(1, 9e6)));
    assert_timeline("camera  00........11.........22\n"
                    "train   ............000000000..\n");
}

TEST(clearing_the_way_lapses_after_three_no_shows)
{
    play(PERIODIC(",'period_ns':1e7", 1) JOBS("train", "", KERNELS(30, 3e6)));
    for (int64_t expected = 10 * MSEC; expected <= 30 * MSEC; expected += 10 * MSEC)
        assert_int_equal(time_of("train", expected, expected + USEC), 0);
    assert_int_equal(time_of("train", 33 * MSEC, 90 * MSEC), 57 * MSEC);
}

TEST(disjoint_partitions_run_at_once_and_slow_in_proportion)
{
    struct cu_set own, rest;

    play(QUEUE("bulk", "")
         QUEUE("urgent", ",'priority':50,'cus':44,'exclusive':true")
         JOBS("bulk", "", KERNELS(1, 8e6))
         JOBS("urgent", ",'release_ns':2e6", KERNELS(2, 1e6)));
    assert_timeline("bulk    000000000000\n"
                    "urgent  ..000000....\n");
    own = cus_of("urgent");
    rest = cus_of("bulk");
    assert_int_equal(cu_set_count(&own), 44);
    assert_int_equal(cu_set_count(&rest), 88);
}

TEST(a_sliceable_kernel_gives_way_between_its_blocks)
{
#define WIDE(terms)                                                                                \
    QUEUE("urgent", ",'priority':50")                                                              \
    QUEUE("wide", "")                                                                              \
    JOBS("urgent", ",'release_ns':3e6", KERNELS(1, 1e6))                                           \
    JOBS("wide", "", "{'kernel_ns':1e7,'block_ns':2e6" terms "}")

    play(WIDE(""));
    assert_timeline("urgent  ..........0\n"
                    "wide    0000000000.\n");
    play(WIDE(",'sliceable':true"));
    assert_timeline("urgent  ....0......\n"
                    "wide    0000.000000\n");
}

TEST(overlap_lends_the_cus_during_a_transfer)
{
#define UPLOADER(terms)                                                                            \
    QUEUE("loader", ",'priority':50" terms)                                                        \
    QUEUE("bulk", "")                                                                              \
    JOBS("loader", "", "{'upload_bytes':138e6}," KERNELS(2, 1e6))                                  \
    JOBS("bulk", "", KERNELS(4, 999e3))

    play(UPLOADER(""));
    assert_timeline("loader  00000....\n"
                    "bulk    .....0000\n");
    play(UPLOADER(",'overlap':true"));
    assert_in_range(time_of("bulk", 0, 3 * MSEC), 2990 * USEC, 3 * MSEC);
    assert_in_range(result_of("loader", 0)->end_ns, 5 * MSEC - USEC, 6 * MSEC);
}

TEST(a_job_past_its_timeout_fails_and_the_next_goes_on)
{
    play(QUEUE("queue", ",'timeout_ns':3e6")
         JOBS("queue", "", KERNELS(1, 1e9))
         JOBS("queue", "", KERNELS(2, 1e6)));
    assert_timeline("queue   00011\n");
    assert_int_equal(result_of("queue", 0)->outcome, GPUARB_FAILED);
    assert_int_equal(result_of("queue", 1)->outcome, GPUARB_OK);
}

TEST(admission_refuses_by_name_and_says_what_would_fit)
{
#define SECOND_RESERVATION(budget)                                                                 \
    QUEUE("first", ",'period_ns':1e7,'budget_ns':6e6")                                             \
    QUEUE("second", ",'period_ns':1e7,'budget_ns':" #budget)                                       \
    JOBS("second", "", KERNELS(1, 1e6))
    struct sim_config config = sim_config_default(&ideal_machine);
    struct reason why;

    assert_int_equal(try_play(config, SECOND_RESERVATION(3.5e6), &why), -EBUSY);
    assert_contains(why.text, "queue \"second\"");
    assert_contains(why.text, "3.00 ms would fit");
    assert_int_equal(try_play(config, SECOND_RESERVATION(3e6), &why), 0);
    config.max_blocking_ns = 500 * USEC;
    assert_int_equal(try_play(config, SECOND_RESERVATION(3.5e6), &why), 0);

    assert_int_equal(try_play(config, QUEUE("all", ",'cus':132,'exclusive':true"), &why), -EBUSY);
    assert_contains(why.text, "queue \"all\"");
    assert_int_equal(try_play(config, QUEUE("e", ",'budget_ns':1e6"), &why), -EINVAL);
    assert_string_equal(why.text, "queue \"e\": a budget needs a period");
}

/* clang-format on */

TEST(a_long_chain_that_is_released_at_once_inherits_its_last_rank)
{
    static char trace[64 * 1024];
    char *at = stpcpy(trace, QUEUE("q0", "") QUEUE("q1", "") QUEUE("rival", ",'priority':5")
                                 JOBS("rival", "", KERNELS(1, 1e6)));

    for (int i = 0; i < 400; i++)
        at += sprintf(at, JOBS("q%d", ",'id':%d,'after':[%.0d],'priority':%d", KERNELS(1, 1e6)),
                      i % 2, i + 1, i, i == 399 ? 9 : 0);
    play(trace);
    assert_int_equal(result_of("rival", 0)->start_ns, 400 * MSEC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(higher_priority_gets_in_when_a_kernel_ends),
        cmocka_unit_test(fifo_runs_whole_jobs_and_off_takes_turns),
        cmocka_unit_test(the_earliest_deadline_goes_first_and_late_jobs_may_be_skipped),
        cmocka_unit_test(a_job_may_overtake_only_in_an_out_of_order_queue),
        cmocka_unit_test(a_reservation_outranks_any_priority),
        cmocka_unit_test(reservations_go_by_their_deadlines),
        cmocka_unit_test(an_overrun_hurts_only_its_own_queue),
        cmocka_unit_test(many_small_jobs_win_no_more_than_the_budget),
        cmocka_unit_test(a_period_clears_the_way),
        cmocka_unit_test(a_kernel_that_fits_no_gap_starts_as_one_opens),
        cmocka_unit_test(clearing_the_way_lapses_after_three_no_shows),
        cmocka_unit_test(disjoint_partitions_run_at_once_and_slow_in_proportion),
        cmocka_unit_test(a_sliceable_kernel_gives_way_between_its_blocks),
        cmocka_unit_test(overlap_lends_the_cus_during_a_transfer),
        cmocka_unit_test(a_job_past_its_timeout_fails_and_the_next_goes_on),
        cmocka_unit_test(admission_refuses_by_name_and_says_what_would_fit),
        cmocka_unit_test(a_long_chain_that_is_released_at_once_inherits_its_last_rank),
    };

    return cmocka_run_group_tests(tests, NULL, forget_play);
}
