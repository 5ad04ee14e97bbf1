#include "core/cpu_sharing.h"

#include "base/spin.h"
#include "tests/test.h"

#define IDLE_TURN_NS (2 * USEC)

static struct cpu_sharing sharing;
static int64_t now;

static int start_afresh(void **state)
{
    (void)state;
    cpu_sharing_reset(&sharing);
    now = SEC;
    return 0;
}

static void take_turn(int64_t length_ns, bool had_work)
{
    now += length_ns;
    cpu_sharing_note_turn(&sharing, length_ns, had_work, now);
}

static void idle_for(int64_t length_ns)
{
    for (int64_t until = now + length_ns; now < until;)
        take_turn(IDLE_TURN_NS, false);
}

static int64_t idle_until_shared(void)
{
    int64_t began = now;

    while (!sharing.is_on && now - began < 10 * SEC)
        take_turn(IDLE_TURN_NS, false);
    return now - began;
}

/* Runs jobs for a second, one at a time. Returns for how many of them the CPU was shared. */
static unsigned run_round_trips(int64_t gap_ns)
{
    unsigned shared = 0;

    for (int64_t until = now + SEC; now < until; shared += sharing.is_on) {
        cpu_sharing_note_round_trip(&sharing);
        take_turn(IDLE_TURN_NS, true);
        idle_for(gap_ns);
    }
    return shared;
}

TEST(sharing_begins_after_some_idle_polling_and_lasts_under_light_work)
{
    assert_int_equal(idle_until_shared(), SHARING_ENTRY_NS);
    for (int i = 0; i < 10000; i++) {
        take_turn(5 * USEC, true);
        idle_for(20 * USEC);
        assert_true(sharing.is_on);
    }
}

TEST(a_busy_daemon_ends_the_sharing_however_long_it_was_idle)
{
    idle_for(SEC);
    take_turn(SHARING_RESERVE_NS, true);
    assert_true(sharing.is_on);
    take_turn(1, true);
    assert_false(sharing.is_on);
}

TEST(so_do_other_threads_that_keep_the_cpu_for_their_whole_turns)
{
    idle_for(SEC);
    for (int i = 0; i <= SHARING_RESERVE_NS / SHARED_CPU_TURN_NS; i++)
        take_turn(SHARED_CPU_TURN_NS, false);
    assert_false(sharing.is_on);
}

TEST(so_does_a_control_loop_that_takes_a_small_part_of_the_cpu_in_long_pieces)
{
    idle_for(SEC);
    for (int i = 0; i < 20 && sharing.is_on; i++) {
        idle_for(9700 * USEC);
        take_turn(500 * USEC, true);
    }
    assert_false(sharing.is_on);
    assert_true(cpu_sharing_is_disturbed(&sharing));
}

TEST(rare_stalls_do_not)
{
    idle_for(SEC);
    for (int i = 0; i < 100; i++) {
        idle_for(100 * MSEC);
        take_turn(MSEC, false);
        assert_true(sharing.is_on);
    }
}

TEST(very_short_jobs_back_to_back_never_share_but_jobs_of_200_us_do)
{
    assert_int_equal(run_round_trips(50 * USEC), 0);
    assert_in_range(run_round_trips(200 * USEC), 4500, 5000);
    assert_in_range(run_round_trips(10 * USEC), 1, 25);
}

TEST(sharing_that_fails_at_once_is_tried_less_and_less_often)
{
    int64_t last_wait_ns = 0, wait_ns;

    while ((wait_ns = idle_until_shared()) > last_wait_ns) {
        last_wait_ns = wait_ns;
        take_turn(2 * SHARING_RESERVE_NS, false);
    }
    assert_in_range(wait_ns, SEC, 3 * SEC);

    idle_for(SEC);
    take_turn(2 * SHARING_RESERVE_NS, false);
    assert_int_equal(idle_until_shared(), SHARING_ENTRY_NS);
}

int main(void)
{
#define FRESH(test) cmocka_unit_test_setup(test, start_afresh)
    const struct CMUnitTest tests[] = {
        FRESH(sharing_begins_after_some_idle_polling_and_lasts_under_light_work),
        FRESH(a_busy_daemon_ends_the_sharing_however_long_it_was_idle),
        FRESH(so_do_other_threads_that_keep_the_cpu_for_their_whole_turns),
        FRESH(so_does_a_control_loop_that_takes_a_small_part_of_the_cpu_in_long_pieces),
        FRESH(rare_stalls_do_not),
        FRESH(very_short_jobs_back_to_back_never_share_but_jobs_of_200_us_do),
        FRESH(sharing_that_fails_at_once_is_tried_less_and_less_often),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
