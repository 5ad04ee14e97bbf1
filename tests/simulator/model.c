/* Checks that the modelled GPU behaves as a real GPU was seen to behave. */
#include "tests/simulator/rig.h"

/* clang-format off */

/* The tests check this queue's job 1, because job 0 runs before its cost is known. */
#define URGENT(terms, steps)                                                                       \
    QUEUE("urgent", ",'priority':50,'busy_poll':true" terms)                                       \
    JOBS("urgent", ",'count':2,'release_ns':1e7,'every_ns':10.3e6", steps)
#define NEIGHBOUR(steps) QUEUE("neighbour", "") JOBS("neighbour", ",'count':10", steps)

TEST(an_empty_job_takes_its_overheads_and_longer_after_a_rest)
{
    play_modelled(QUEUE("busy", ",'busy_poll':true")
                  JOBS("busy", ",'count':2,'release_ns':5e6,'every_ns':5e5", KERNELS(1, 0)));
    assert_int_equal(latency_of("busy", 1), 12 * USEC);
    play_modelled(URGENT("", KERNELS(1, 0)));
    assert_int_equal(latency_of("urgent", 1), 24 * USEC);
    play_modelled(QUEUE("sleepy", "") JOBS("sleepy", ",'release_ns':5e6", KERNELS(1, 0)));
    assert_int_equal(latency_of("sleepy", 0), 46 * USEC);
}

TEST(a_higher_stream_gets_in_when_blocks_end)
{
    play_modelled(URGENT("", KERNELS(10, 2e4)) NEIGHBOUR("{'kernel_ns':3e6,'block_ns':3e4}"));
    assert_in_range(latency_of("urgent", 1), 250 * USEC, 280 * USEC);
    play_modelled(URGENT("", KERNELS(10, 2e4)) NEIGHBOUR("{'kernel_ns':3e6,'block_ns':3e6}"));
    assert_in_range(latency_of("urgent", 1), 500 * USEC, 3250 * USEC);
}

TEST(a_lower_kernel_refills_between_plain_launches)
{
    play_modelled(URGENT("", KERNELS(10, 4e5)) NEIGHBOUR("{'kernel_ns':1e8,'block_ns':1e5}"));
    assert_in_range(latency_of("urgent", 1), 4900 * USEC, 5050 * USEC);
}

TEST(contexts_take_turns_when_nothing_arbitrates)
{
    play_on(&hopper_machine, &policy_off, URGENT("", KERNELS(10, 5e5)) NEIGHBOUR(KERNELS(10, 5e5)));
    assert_in_range(latency_of("urgent", 1), 9 * MSEC, 13 * MSEC);
}

TEST(a_latecomer_waits_for_the_turn_in_progress)
{
    play_on(&hopper_machine, &policy_off,
            QUEUE("long", "") JOBS("long", "", KERNELS(1, 2e7)) QUEUE("late", "")
                JOBS("late", ",'release_ns':6.5e6", KERNELS(1, 2e4)));
    assert_in_range(latency_of("late", 0), 1900 * USEC, 2000 * USEC);
}

TEST(another_tenant_costs_a_context_switch)
{
    play_without_preemption(TENANT("A", "") URGENT(",'tenant':'A'", KERNELS(1, 2e4))
                            NEIGHBOUR(KERNELS(100, 3e4)));
    assert_in_range(latency_of("urgent", 1), 150 * USEC, 230 * USEC);
}

/*
 * The neighbour keeps 11 to 58 us of its upload in flight until the runner hears of the urgent job.
 * That job's upload reaches the bus 9 us later, so on average it waits there for about 26 us.
 */
TEST(a_hold_reaches_the_runner_no_sooner_than_the_job_that_caused_it)
{
#define SMALL_UPLOADS                                                                              \
    QUEUE("urgent", ",'priority':50,'busy_poll':true")                                             \
    JOBS("urgent", ",'count':51,'release_ns':1e7,'every_ns':2003e3", "{'upload_bytes':1048576}")
    int64_t waited_ns = 0;

    play_modelled(SMALL_UPLOADS NEIGHBOUR("{'upload_bytes':1073741824}"));
    for (size_t job = 1; job <= 50; job++)
        waited_ns += result_of("urgent", job)->start_ns - result_of("urgent", job)->release_ns;
    assert_in_range(waited_ns / 50 - 24 * USEC, 19 * USEC, 33 * USEC);
}

TEST(a_paced_upload_lets_an_urgent_one_in)
{
#define UPLOADS URGENT("", "{'upload_bytes':1048576}") NEIGHBOUR("{'upload_bytes':1073741824}")

    play_modelled(UPLOADS);
    assert_in_range(latency_of("urgent", 1), 35 * USEC, 110 * USEC);
    assert_in_range(10 * GIB * USEC / (uint64_t)latency_of("neighbour", 9), 38000, 46000);
    play_on(&hopper_machine, &policy_off, UPLOADS);
    assert_in_range(latency_of("urgent", 0), 10 * MSEC, 25 * MSEC);
}

TEST(a_kernel_on_fewer_cus_takes_as_long_as_its_busiest)
{
    play(QUEUE("narrow", ",'cus':100") JOBS("narrow", "", "{'kernel_ns':1e6,'block_ns':1e6}"));
    assert_int_equal(latency_of("narrow", 0), MSEC * 11 / 8);
}

TEST(steps_too_long_to_count_are_refused)
{
    struct reason why;

    assert_int_equal(try_play(sim_config_default(&hopper_machine),
                              QUEUE("q", "") JOBS("q", "", KERNELS(16384, 9e15)), &why), -ERANGE);
    assert_contains(why.text, "queue \"q\"");
}

/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_job_takes_its_overheads_and_longer_after_a_rest),
        cmocka_unit_test(a_higher_stream_gets_in_when_blocks_end),
        cmocka_unit_test(a_lower_kernel_refills_between_plain_launches),
        cmocka_unit_test(contexts_take_turns_when_nothing_arbitrates),
        cmocka_unit_test(a_latecomer_waits_for_the_turn_in_progress),
        cmocka_unit_test(another_tenant_costs_a_context_switch),
        cmocka_unit_test(a_hold_reaches_the_runner_no_sooner_than_the_job_that_caused_it),
        cmocka_unit_test(a_paced_upload_lets_an_urgent_one_in),
        cmocka_unit_test(a_kernel_on_fewer_cus_takes_as_long_as_its_busiest),
        cmocka_unit_test(steps_too_long_to_count_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, forget_play);
}
