/* Minimums, priorities that count only within a tenant, and tenants that share a user's weight. */
#include <stdlib.h>

#include "core/arbiter/fair.h"
#include "tests/simulator/rig.h"

#define SPAN_NS (2 * SEC)

enum {
    REQUESTS = 400,
};

static char trace[4096];

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the first argument must stay a literal. */
#define FORMAT(text, ...) (snprintf(trace, sizeof(trace), text, __VA_ARGS__), trace)

/* The queues have names of one letter. */
static void assert_percent(const char *queues, double least, double most)
{
    double percent = 0;

    for (const char *letter = queues; *letter; letter++)
        percent += 100.0 * (double)time_of((const char[]){ *letter, '\0' }, 0, SPAN_NS) / SPAN_NS;
    if (percent < least || percent > most)
        fail_play("%s got %.1f%%, and not %.0f%% to %.0f%%", queues, percent, least, most);
}

static void assert_near(const char *queues, double percent)
{
    assert_percent(queues, percent - 2, percent + 2);
}

static int64_t p99_of(const char *queue)
{
    int64_t latencies[REQUESTS];

    for (size_t job = 0; job < REQUESTS; job++)
        latencies[job] = latency_of(queue, job);
    qsort(latencies, REQUESTS, sizeof(*latencies), compare_times);
    return latencies[REQUESTS * 99 / 100];
}

/* clang-format off */

#define SHORT_KERNELS KERNELS(50, 2e5)
#define ONE_BLOCK(count, ns) "{'count':" #count ",'kernel_ns':" #ns ",'block_ns':" #ns "}"
#define BUSY(name, terms) QUEUE(name, terms) JOBS(name, ",'count':220", SHORT_KERNELS)
#define OF(tenant) ",'tenant':'" tenant "'"
#define SATURATING_SERVER BUSY("s", ",'priority':50")

#define GATED ",'leased':true"

struct load {
    const char *terms, *steps; /* of a series of jobs */
};

/* Each is busy for 2 s alone. */
static const struct load trainers[] = {
    { ",'count':200", SHORT_KERNELS },
    { ",'count':70", ONE_BLOCK(10, 2.8e6) },
    { ",'count':25", ONE_BLOCK(1, 8e7) },
};

/* The two trainers are "a" and "b", and the server is "s". Each has a context of its own. */
static void play_trainers(bool gated, const char *terms, struct load trainer, struct load server)
{
    const char *kind = gated ? GATED : "";

    play_modelled(FORMAT(TENANT("a", "") QUEUE("a", OF("a") "%s") JOBS("a", "%s%s", "%s")
                         TENANT("b", "") QUEUE("b", OF("b") "%s") JOBS("b", "%s%s", "%s")
                         QUEUE("s", ",'priority':50") JOBS("s", "%s%s", "%s"),
                         terms, kind, trainer.terms, trainer.steps,
                         terms, kind, trainer.terms, trainer.steps,
                         kind, server.terms, server.steps));
}

TEST(minimums_leave_a_light_servers_p99_alone)
{
    const struct load server = { ",'count':400,'every_ns':10.007e6", KERNELS(3, 5e5) };

    for (size_t i = 0; i < 2 * ARRAY_SIZE(trainers); i++) {
        int64_t without_ns;

        play_trainers(i % 2, "", trainers[i / 2], server);
        without_ns = p99_of("s");
        play_trainers(i % 2, ",'min':20", trainers[i / 2], server);
        if (10 * p99_of("s") > 11 * without_ns)
            fail_play("the p99 went from %jd ns to %jd ns", without_ns, p99_of("s"));
        assert_percent("a", 20, 100);
        assert_percent("b", 20, 100);
    }
}

TEST(beside_a_saturating_server_each_trainer_gets_its_minimum)
{
    static const struct load servers[] = {
        { ",'count':1000", KERNELS(3, 5e5) },
        { "", KERNELS(3000, 5e5) },
        { ",'count':75", ONE_BLOCK(1, 2e7) },
    };

    for (size_t i = 0; i < 2 * ARRAY_SIZE(servers); i++) {
        play_trainers(i % 2, ",'min':20", trainers[i / 2 % 2], servers[i / 2]);
        assert_near("a", 20);
        assert_near("b", 20);
        assert_percent("s", 52, 64);
    }
}

TEST(a_lone_trainer_that_was_not_paced_gets_its_minimum)
{
    play_modelled(QUEUE("s", ",'priority':50") QUEUE("a", ",'min':30")
                  JOBS("a", GATED ",'count':20", KERNELS(200, 2e5))
                  JOBS("s", GATED, KERNELS(3500, 5e5)));
    assert_true(used_a_short_slice());
    assert_near("a", 30);
}

TEST(a_trainer_in_the_servers_own_worker_gets_its_minimum)
{
    play_modelled(BUSY("a", ",'min':20") QUEUE("s", ",'priority':50")
                  JOBS("s", ",'count':200,'release_ns':2e7", SHORT_KERNELS));
    assert_near("a", 20);
}

TEST(minimums_of_any_size_are_met_in_short_turns)
{
    static const int minimums[][2] = { { 1, 5 }, { 10, 60 }, { 45, 45 } };

    for (size_t i = 0; i < ARRAY_SIZE(minimums); i++) {
        play(FORMAT(SATURATING_SERVER BUSY("a", ",'min':%d") BUSY("b", ",'priority':-9,'min':%d"),
                    minimums[i][0], minimums[i][1]));
        assert_percent("a", 0.94 * minimums[i][0] - 0.5, minimums[i][0] + 1);
        assert_percent("b", 0.94 * minimums[i][1] - 0.5, minimums[i][1] + 1);
        for (int64_t at_ns = 0; at_ns < SPAN_NS; at_ns += QUANTUM_NS)
            assert_true(time_of("s", at_ns, at_ns + QUANTUM_NS + MSEC) > 0);
    }
}

TEST(a_minimum_takes_from_the_lowest_work_first)
{
#define THREE_LEVELS                                                                               \
    BUSY("z", "") BUSY("a", ",'priority':-10%s") QUEUE("s", ",'priority':50")                      \
    JOBS("s", ",'count':400,'every_ns':5.003e6", KERNELS(1, 7.5e5))
    int64_t without_ns;

    play(FORMAT(THREE_LEVELS, ""));
    without_ns = p99_of("s");
    play(FORMAT(THREE_LEVELS, ",'min':20"));
    assert_in_range(p99_of("s"), 0, without_ns + without_ns / 10);
    assert_near("a", 20);
}

TEST(a_minimum_holds_among_peers_and_adds_nothing_to_a_larger_share)
{
    play(BUSY("a", ",'min':60") BUSY("b", "") BUSY("c", ""));
    assert_near("a", 60);
    assert_near("b", 20);
    play(BUSY("a", ",'min':20") BUSY("b", ""));
    assert_near("a", 50);
}

TEST(time_without_work_earns_nothing)
{
    play(SATURATING_SERVER QUEUE("a", ",'min':20") JOBS("a", "", KERNELS(1, 1e5))
         JOBS("a", ",'count':50,'release_ns':1e9", SHORT_KERNELS));
    assert_near("a", 10);
}

TEST(a_tenant_and_a_run_each_have_one_minimum)
{
    play(TENANT("t", ",'min':30") "{'type':'run','name':'r','min':20}\n" SATURATING_SERVER
         BUSY("a", OF("t")) BUSY("b", OF("t")) BUSY("c", OF("t") ",'priority':-1")
         BUSY("d", ",'run':'r'") BUSY("e", ",'run':'r'"));
    assert_near("a", 15);
    assert_near("b", 15);
    assert_percent("c", 0, 0);
    assert_near("d", 10);
    assert_near("e", 10);
}

TEST(a_class_has_one_minimum_which_its_tenants_divide_equally)
{
#define BATCH ",'class':'batch','class_min':30"

    play(TENANT("t", "") SATURATING_SERVER BUSY("a", BATCH) BUSY("b", OF("t") BATCH)
         BUSY("c", OF("t") BATCH));
    assert_near("a", 15);
    assert_near("bc", 15);
}

TEST(a_reservation_keeps_its_guarantee_beside_minimums)
{
    play_modelled(SATURATING_SERVER TENANT("t", "") BUSY("a", OF("t") ",'min':20") TENANT("u", "")
                  QUEUE("r", OF("u") ",'period_ns':1e7,'budget_ns':3e6,'deadline_ns':5e6")
                  JOBS("r", ",'count':200,'every_ns':1e7", KERNELS(4, 5e5)));
    assert_int_equal(count_outcomes("r", GPUARB_OK), 200);
    assert_near("a", 20);
}

TEST(minimums_are_admitted_together_with_budgets)
{
#define IDLE(name, terms) QUEUE(name, terms) JOBS(name, "", KERNELS(1, 1e5))
#define HALF ",'period_ns':1e7,'budget_ns':5e6"
    static const struct { const char *trace, *error; } cases[] = {
        { IDLE("a", ",'min':60") IDLE("b", ",'min':41"), "41%: beside the other minimums and the reservations, 40% would fit" },
        { IDLE("a", HALF) IDLE("b", ",'min':51"), "50% would fit" },
        { IDLE("a", ",'min':60") IDLE("b", HALF), "and the minimums it is 1.00 ms short" },
        { IDLE("a", HALF ",'min':60"), "and the minimums it is 1.00 ms short" },
        { IDLE("a", ",'min':30,'cap':20"), "more than the cap" },
        { IDLE("a", HALF) IDLE("b", ",'class':'c','class_min':51"), "only 50% is left" },
        { TENANT("t", ",'cap':20") IDLE("a", OF("t") ",'min':30"), "its tenant's cap is 20%" },
        { TENANT("t", ",'min':50") IDLE("a", ",'min':60") IDLE("b", OF("t")), "only 40% is left" },
    };
    const struct sim_config config = { &ideal_machine, &policy_arbiter, .max_blocking_ns = MSEC };
    struct reason why;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_true(try_play(config, cases[i].trace, &why) < 0);
        assert_contains(why.text, cases[i].error);
    }
    play(IDLE("a", HALF) IDLE("b", ",'min':50"));
}

#define OWN_PRIORITIES ",'priority_scope':'tenant'"

TEST(own_priorities_order_only_the_tenants_own_work)
{
    play_modelled(TENANT("t", ",'weight':200" OWN_PRIORITIES) BUSY("a", OF("t") ",'priority':-10")
                  BUSY("z", ""));
    assert_percent("a", 63, 68);
    play(TENANT("t", OWN_PRIORITIES) BUSY("a", OF("t") ",'priority':50")
         BUSY("b", OF("t") ",'priority':-10") BUSY("z", ""));
    assert_near("a", 50);
    assert_percent("b", 0, 0);
    play(TENANT("t", OWN_PRIORITIES ",'priority':-1") BUSY("a", OF("t") ",'priority':50")
         BUSY("z", ""));
    assert_percent("a", 0, 0);
}

TEST(three_jobs_of_one_user_get_one_share)
{
#define JOB_OF_ANN(name, terms) TENANT(name, ",'user':'ann'" terms) BUSY(name, OF(name))

    play(JOB_OF_ANN("a", "") JOB_OF_ANN("b", "") JOB_OF_ANN("c", ",'weight':200") BUSY("z", ""));
    assert_near("z", 50);
    assert_near("c", 25);
    play(JOB_OF_ANN("a", ",'user_weight':300") JOB_OF_ANN("b", OWN_PRIORITIES) BUSY("z", ""));
    assert_near("z", 25);
    assert_near("b", 37.5);
}

/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(minimums_leave_a_light_servers_p99_alone),
        cmocka_unit_test(beside_a_saturating_server_each_trainer_gets_its_minimum),
        cmocka_unit_test(a_lone_trainer_that_was_not_paced_gets_its_minimum),
        cmocka_unit_test(a_trainer_in_the_servers_own_worker_gets_its_minimum),
        cmocka_unit_test(minimums_of_any_size_are_met_in_short_turns),
        cmocka_unit_test(a_minimum_takes_from_the_lowest_work_first),
        cmocka_unit_test(a_minimum_holds_among_peers_and_adds_nothing_to_a_larger_share),
        cmocka_unit_test(time_without_work_earns_nothing),
        cmocka_unit_test(a_tenant_and_a_run_each_have_one_minimum),
        cmocka_unit_test(a_class_has_one_minimum_which_its_tenants_divide_equally),
        cmocka_unit_test(a_reservation_keeps_its_guarantee_beside_minimums),
        cmocka_unit_test(minimums_are_admitted_together_with_budgets),
        cmocka_unit_test(own_priorities_order_only_the_tenants_own_work),
        cmocka_unit_test(three_jobs_of_one_user_get_one_share),
    };

    return cmocka_run_group_tests(tests, NULL, forget_play);
}
