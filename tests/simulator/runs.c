/* The queues of a run, or of a capped tenant, as one unit. */
#include "core/arbiter/fair.h"
#include "tests/simulator/rig.h"

#define SPAN_NS (2 * SEC)

static const struct machine *const machines[] = { &ideal_machine, &hopper_machine };

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable. */
#define for_each_play(trace)                                                                       \
    for (size_t i_ = 0; i_ < 2 && (play_on(machines[i_], &policy_arbiter, trace), true); i_++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Asserts that the queues, which have names of one letter, together got this much of the device. */
static void assert_percent(const char *queues, int percent)
{
    int64_t ns = 0;

    for (const char *letter = queues; *letter; letter++)
        ns += time_of((const char[]){ *letter, '\0' }, 0, SPAN_NS);
    if (1000 * ns / SPAN_NS < 9 * percent - 10 || 1000 * ns / SPAN_NS > 10 * percent + 15)
        fail_play("%s got %.1f%%, and not %d%%", queues, 100.0 * (double)ns / SPAN_NS, percent);
}

/* clang-format off */

#define SHORT_KERNELS KERNELS(100, 1e5)
#define LONG_KERNELS KERNELS(1, 1e7)
#define RUN_OF(name, terms) "{'type':'run','name':'" name "'" terms "}\n"
#define BUSY(name, terms, steps) QUEUE(name, terms) JOBS(name, ",'count':200", steps)
#define IN_RUN ",'run':'r'"

TEST(a_run_has_one_cap_which_its_queues_divide)
{
    for_each_play (RUN_OF("r", ",'cap':30") BUSY("a", IN_RUN, SHORT_KERNELS)
                   BUSY("b", IN_RUN, SHORT_KERNELS) BUSY("c", IN_RUN, LONG_KERNELS)) {
        assert_percent("abc", 30);
        assert_percent("a", 10);
        assert_percent("c", 10);
    }
}

TEST(a_capped_tenants_queues_divide_its_cap_by_weight)
{
    for_each_play (TENANT("t", ",'cap':40") BUSY("a", ",'tenant':'t'", LONG_KERNELS)
                   BUSY("b", ",'tenant':'t'", SHORT_KERNELS)
                   BUSY("c", ",'tenant':'t','weight':200", SHORT_KERNELS)) {
        assert_percent("a", 10);
        assert_percent("b", 10);
        assert_percent("c", 20);
    }
}

TEST(a_queue_that_comes_late_to_a_capped_tenant_is_owed_nothing)
{
    play(TENANT("t", ",'cap':40") BUSY("a", ",'tenant':'t'", SHORT_KERNELS)
         BUSY("b", ",'tenant':'t'", SHORT_KERNELS) QUEUE("c", ",'tenant':'t'")
         JOBS("c", ",'count':200,'release_ns':1.25e9", SHORT_KERNELS));
    assert_percent("c", 5);
}

TEST(a_queues_own_cap_applies_within_its_runs)
{
    for_each_play (RUN_OF("r", ",'cap':30") BUSY("a", IN_RUN ",'cap':5", SHORT_KERNELS)
                   BUSY("b", IN_RUN ",'cap':90", SHORT_KERNELS)) {
        assert_percent("a", 5);
        assert_percent("ab", 30);
    }
}

TEST(more_queues_win_a_run_nothing)
{
    for_each_play (RUN_OF("r", ",'weight':300") BUSY("a", IN_RUN, SHORT_KERNELS)
                   BUSY("b", IN_RUN, LONG_KERNELS) BUSY("c", IN_RUN ",'weight':400", SHORT_KERNELS)
                   BUSY("z", "", LONG_KERNELS)) {
        assert_percent("z", 25);
        assert_percent("c", 50);
    }
}

TEST(a_queue_pays_the_debt_that_an_earlier_one_left)
{
    play(RUN_OF("r", ",'cap':10") QUEUE("a", IN_RUN) JOBS("a", "", KERNELS(1, 1e8))
         QUEUE("b", IN_RUN) JOBS("b", ",'release_ns':2e8", KERNELS(1, 1e6)));
    assert_in_range(result_of("b", 0)->start_ns, SEC - 2 * QUANTUM_NS, SEC);
}

TEST(a_run_has_one_reservation_in_which_its_queues_take_turns)
{
#define RESERVED IN_RUN ",'period_ns':1e7"

    play(RUN_OF("r", ",'period_ns':1e7,'budget_ns':6e6") BUSY("a", RESERVED, SHORT_KERNELS)
         BUSY("b", RESERVED, KERNELS(10000, 1e5)) BUSY("c", IN_RUN, SHORT_KERNELS)
         BUSY("z", ",'priority':50", SHORT_KERNELS));
    assert_percent("abc", 60);
    assert_percent("a", 20);
    assert_percent("b", 20);
    assert_percent("z", 40);
}

TEST(a_mistake_about_a_run_is_named)
{
    const struct sim_config config = { &ideal_machine, &policy_arbiter, .max_blocking_ns = MSEC };
    struct reason why;

    assert_true(try_play(config, RUN_OF("r", ",'period_ns':1e7,'budget_ns':1e7")
                                 BUSY("a", IN_RUN, SHORT_KERNELS), &why) < 0);
    assert_contains(why.text, "run \"r\" cannot reserve");
}

TEST(the_cap_of_a_class_binds_queues_inside_and_outside_runs_together)
{
#define IN_CLASS ",'class_run':'class'"

    for_each_play (RUN_OF("r", ",'cap':90") RUN_OF("class", ",'cap':30")
                   BUSY("a", IN_RUN IN_CLASS, SHORT_KERNELS) BUSY("b", IN_CLASS, SHORT_KERNELS))
        assert_percent("ab", 30);
}

/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_has_one_cap_which_its_queues_divide),
        cmocka_unit_test(a_capped_tenants_queues_divide_its_cap_by_weight),
        cmocka_unit_test(a_queue_that_comes_late_to_a_capped_tenant_is_owed_nothing),
        cmocka_unit_test(a_queues_own_cap_applies_within_its_runs),
        cmocka_unit_test(more_queues_win_a_run_nothing),
        cmocka_unit_test(a_queue_pays_the_debt_that_an_earlier_one_left),
        cmocka_unit_test(a_run_has_one_reservation_in_which_its_queues_take_turns),
        cmocka_unit_test(a_mistake_about_a_run_is_named),
        cmocka_unit_test(the_cap_of_a_class_binds_queues_inside_and_outside_runs_together),
    };

    return cmocka_run_group_tests(tests, NULL, forget_play);
}
