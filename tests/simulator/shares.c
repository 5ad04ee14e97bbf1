/* Weights and caps, as parts of the device's time over a few seconds, on both machines. */
#include "core/arbiter/fair.h"
#include "tests/simulator/rig.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable. */
#define for_each_play(trace)                                                                       \
    for (size_t i_ = 0; i_ < 2 && (play_on(machines[i_], &policy_arbiter, trace), true); i_++)
/* NOLINTEND(bugprone-macro-parentheses) */

static const struct machine *const machines[] = { &ideal_machine, &hopper_machine };

static int64_t time_of_all(int64_t from_ns, int64_t until_ns)
{
    const struct trace *trace = &played_plan()->trace;
    int64_t total = 0;

    for (size_t i = 0; i < trace->queue_count; i++)
        total += time_of(trace->queues[i].name, from_ns, until_ns);
    return total;
}

/*
 * Asserts that the device was kept busy, and that the queue's share is right to within two points.
 */
static void assert_share(const char *queue, int64_t from_ns, int64_t until_ns, int percent)
{
    int64_t all = time_of_all(from_ns, until_ns);

    assert_in_range(1000 * all / (until_ns - from_ns), 900, 1000);
    assert_in_range(1000 * time_of(queue, from_ns, until_ns) / MAX(all, 1), 10 * percent - 20,
                    10 * percent + 20);
}

/* clang-format off */

#define SHORT_KERNELS KERNELS(100, 1e5)
#define LONG_KERNELS KERNELS(2, 5e6)
#define BACKLOG ",'count':200"

TEST(tenants_share_by_weight_whatever_their_kernels)
{
#define TWO_TENANTS(first, second)                                                                 \
    TENANT("A", ",'weight':75") QUEUE("a", ",'tenant':'A'") JOBS("a", BACKLOG, first)              \
    TENANT("B", ",'weight':25") QUEUE("b", ",'tenant':'B'") JOBS("b", BACKLOG, second)

    for_each_play (TWO_TENANTS(SHORT_KERNELS, LONG_KERNELS))
        assert_share("a", 0, 2 * SEC, 75);
    for_each_play (TWO_TENANTS(LONG_KERNELS, SHORT_KERNELS))
        assert_share("a", 0, 2 * SEC, 75);
}

TEST(queues_share_their_tenants_part_by_weight)
{
    for_each_play (TENANT("A", "")
                   QUEUE("a", ",'tenant':'A','weight':400") JOBS("a", BACKLOG, SHORT_KERNELS)
                   QUEUE("b", ",'tenant':'A'") JOBS("b", BACKLOG, LONG_KERNELS)
                   QUEUE("other", "") JOBS("other", BACKLOG, LONG_KERNELS)) {
        assert_share("a", 0, 2 * SEC, 40);
        assert_share("b", 0, 2 * SEC, 10);
    }
}

TEST(idle_capacity_is_lent_and_sleeping_earns_nothing)
{
    for_each_play (TENANT("A", "")
                   QUEUE("sleeper", ",'tenant':'A'") JOBS("sleeper", "", KERNELS(1, 1e5))
                   JOBS("sleeper", BACKLOG ",'release_ns':1e9", LONG_KERNELS)
                   QUEUE("steady", "") JOBS("steady", BACKLOG, SHORT_KERNELS)) {
        assert_share("steady", 0, SEC, 100);
        assert_share("steady", SEC, 3 * SEC / 2, 50);
    }
}

TEST(more_queues_win_a_tenant_nothing)
{
#define ONE_MORE(name) QUEUE(name, ",'tenant':'A','weight':10000") JOBS(name, BACKLOG, LONG_KERNELS)

    for_each_play (TENANT("A", "") ONE_MORE("1") ONE_MORE("2") ONE_MORE("3") ONE_MORE("4")
                   QUEUE("single", "") JOBS("single", BACKLOG, SHORT_KERNELS))
        assert_share("single", 0, 2 * SEC, 50);
}

TEST(tiny_deadlines_win_a_tenant_nothing)
{
    for_each_play (TENANT("A", "")
                   QUEUE("pushy", ",'tenant':'A','deadline_ns':1")
                   JOBS("pushy", ",'count':4000,'every_ns':5e5", KERNELS(1, 5e5))
                   QUEUE("patient", "") JOBS("patient", BACKLOG, LONG_KERNELS))
        assert_share("patient", 0, 2 * SEC, 50);
}

TEST(brief_sleeps_win_a_tenant_nothing)
{
    for_each_play (TENANT("A", ",'weight':25")
                   QUEUE("napper", ",'tenant':'A'")
                   JOBS("napper", ",'count':500,'every_ns':4e6", KERNELS(3, 1e6))
                   TENANT("B", ",'weight':75")
                   QUEUE("steady", ",'tenant':'B'") JOBS("steady", BACKLOG, SHORT_KERNELS))
        assert_share("steady", 0, 2 * SEC, 75);
}

TEST(a_cap_binds_on_an_idle_device)
{
    for_each_play (QUEUE("capped", ",'cap':30") JOBS("capped", BACKLOG, SHORT_KERNELS))
        assert_in_range(time_of("capped", 0, 2 * SEC), 560 * MSEC, 600 * MSEC + 2 * QUANTUM_NS);
    for_each_play (TENANT("A", ",'cap':30")
                   QUEUE("a", ",'tenant':'A'") JOBS("a", BACKLOG, SHORT_KERNELS)
                   QUEUE("b", ",'tenant':'A','priority':-1") JOBS("b", BACKLOG, LONG_KERNELS))
        assert_in_range(time_of_all(0, 2 * SEC), 560 * MSEC, 600 * MSEC + 2 * QUANTUM_NS);
}

TEST(lower_work_gets_what_a_cap_leaves)
{
    for_each_play (QUEUE("capped", ",'cap':20,'priority':50") JOBS("capped", BACKLOG, LONG_KERNELS)
                   QUEUE("lower", "") JOBS("lower", BACKLOG, SHORT_KERNELS))
        assert_share("capped", 0, 2 * SEC, 20);
}

/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tenants_share_by_weight_whatever_their_kernels),
        cmocka_unit_test(queues_share_their_tenants_part_by_weight),
        cmocka_unit_test(idle_capacity_is_lent_and_sleeping_earns_nothing),
        cmocka_unit_test(more_queues_win_a_tenant_nothing),
        cmocka_unit_test(tiny_deadlines_win_a_tenant_nothing),
        cmocka_unit_test(brief_sleeps_win_a_tenant_nothing),
        cmocka_unit_test(a_cap_binds_on_an_idle_device),
        cmocka_unit_test(lower_work_gets_what_a_cap_leaves),
    };

    return cmocka_run_group_tests(tests, NULL, forget_play);
}
