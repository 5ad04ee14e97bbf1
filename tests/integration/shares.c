/*
 * Tests minimums, the scopes of priorities and weights, and reloading the policy, on a real daemon.
 * The assertions hold however slow the machine is; the simulator's tests check the exact figures.
 */
#include <grp.h>

#include "core/policy/policy.h"
#include "tests/integration/ctl.h"
#include "tests/integration/leasing.h"

enum {
    ALICE = 60001,
    BOB = 60002,
    JOBS = 60100, /* a group */
    LOADED_QUEUES = 3,
};

/* To save escapes, the format uses ' in place of ". */
PRINTF_LIKE(1, 2) static void write_config(const char *format, ...)
{
    char keys[1024], text[1100];
    va_list args;

    va_start(args, format);
    vsnprintf(keys, sizeof(keys), format, args);
    va_end(args);
    for (char *mark = keys; (mark = strchr(mark, '\''));)
        *mark = '"';
    snprintf(text, sizeof(text), "{\"cpu\": {\"cus\": 4}, %s}", keys);
    rewrite_config(&shared_daemon, text);
}

#define reload(...)                                                                                \
    do {                                                                                           \
        write_config(__VA_ARGS__);                                                                 \
        CTL(0, "reload");                                                                          \
    } while (0)

static int tear_down(void **state)
{
    int r = session_teardown(state);

    await_true(daemon_status(&shared_daemon)->n_queues == 0);
    reload("'rules': []");
    return r;
}

#define SHARES_TEST(name) cmocka_unit_test_setup_teardown(name, session_setup, tear_down)

static gpuarb_queue start_busy(struct session *session, const struct gpuarb_contract *contract)
{
    gpuarb_queue queue = open_queue(session, contract);

    submit_spins(session, queue, 16000, 500 * USEC);
    return queue;
}

static int64_t use_of(const gpuarb_queue *queues)
{
    const Gpuarb__Status *status = daemon_status(&shared_daemon);
    int64_t used_ns = 0;

    for (; queues->id; queues++)
        used_ns += find_queue(status, *queues)->used_ns;
    return used_ns;
}

#define QUEUES(...) ((const gpuarb_queue[]){ __VA_ARGS__, { 0 } })

/* Waits for half a second in which some queues get about this percentage of what all of them get.
 */
static void await_percent(const gpuarb_queue *some, const gpuarb_queue *others, int percent)
{
    int64_t until_ns = clock_now() + TIMEOUT_NS, got = 0;

    while (llabs(got - percent) > 5) {
        int64_t some_ns = -use_of(some), others_ns = -use_of(others);

        if (clock_now() > until_ns)
            fail_msg("they got %jd%%, and not %d%%", got, percent);
        sleep_until(clock_now() + 500 * MSEC);
        some_ns += use_of(some);
        others_ns += use_of(others);
        got = 100 * some_ns / MAX(some_ns + others_ns, 1);
    }
}

TEST(a_queue_gets_its_minimum_below_a_busy_priority)
{
    gpuarb_queue server = start_busy(me, CONTRACT(.priority = 50));
    gpuarb_queue trainer = start_busy(me, CONTRACT(.name = "trainer", .min = 20));

    await_percent(QUEUES(trainer), QUEUES(server), 20);
    assert_refused(try_queue(me->client, CONTRACT(.min = 81)), -EBUSY, "80% would fit");
    CTL(0, "set", "trainer", "--min", "50");
    await_percent(QUEUES(trainer), QUEUES(server), 50);
    CTL(0, "status");
    assert_contains(printed.text, " MIN ");
}

/* A machine that stalls the server for long can cause a turn, so the caller tries again. */
static bool serves_without_a_hold(gpuarb_queue server)
{
    int64_t held_ns = queue_status(&shared_daemon, server)->held_ns;

    for (int i = 0; i < 50; i++) {
        expect(me, submit_spins(me, server, 3, 500 * USEC), GPUARB_OK);
        sleep_until(clock_now() + 8500 * USEC);
    }
    return queue_status(&shared_daemon, server)->held_ns == held_ns;
}

TEST(minimums_do_not_hold_a_light_server)
{
    gpuarb_queue server = open_queue(me, CONTRACT(.priority = 50));

    start_busy(me, CONTRACT(.min = 20));
    start_busy(me, CONTRACT(.min = 20));
    await_true(serves_without_a_hold(server));
}

TEST(a_minimum_needs_a_rule)
{
    struct session alice = connect_as(ALICE);

    assert_refused(try_queue(alice.client, CONTRACT(.min = 1)), -EPERM, "\"minimums\"");
    reload("'rules': [{'user': %d, 'minimums': true}]", ALICE);
    assert_ok(try_queue(alice.client, CONTRACT(.min = 1)));
    gpuarb_disconnect(alice.client);
}

TEST(a_class_has_one_minimum_and_so_has_a_tenant)
{
    struct session alice = connect_as(ALICE), bob = connect_as(BOB);
    gpuarb_queue server = start_busy(me, CONTRACT(.priority = 50));
    gpuarb_queue a = start_busy(&alice, NULL), b = start_busy(&bob, NULL);

    reload("'classes': {'batch': {'min': 30}}, 'rules': [{'user': %d, 'class': 'batch'}, "
           "{'user': %d, 'class': 'batch'}]",
           ALICE, BOB);
    await_percent(QUEUES(a, b), QUEUES(server), 30);
    reload("'rules': [{'user': %d, 'min': 40}]", BOB);
    await_percent(QUEUES(b), QUEUES(server, a), 40);
    gpuarb_disconnect(alice.client);
    gpuarb_disconnect(bob.client);
}

TEST(configured_minimums_are_admitted_when_the_configuration_loads)
{
    write_config("'classes': {'a': {'min': 60}}, 'rules': [{'user': %d, 'min': 41}]", ALICE);
    CTL(1, "reload");
    assert_contains(printed.text, "add up to 101%");

    reload("'classes': {'a': {'min': 30}}, 'rules': [{'user': %d, 'min': 30}]", ALICE);
    assert_refused(try_queue(me->client, CONTRACT(.period_ns = SEC, .budget_ns = SEC / 2)), -EBUSY,
                   "a budget of 400 ms would fit");
    open_queue(me, CONTRACT(.period_ns = SEC, .budget_ns = 300 * MSEC));
    write_config("'classes': {'a': {'min': 71}}");
    CTL(1, "reload");
    assert_contains(printed.text, "leave only 70%");
    CTL(1, "set", "--tenant", "uid:60002", "--min", "11");
    assert_contains(printed.text, "leave 10%");
}

TEST(a_tenants_own_priorities_leave_it_its_weight)
{
    struct session alice = connect_as(ALICE);
    gpuarb_queue other = start_busy(me, NULL), low = start_busy(&alice, CONTRACT(.priority = -10));

    reload("'rules': [{'user': %d, 'weight': 200, 'priority_scope': 'tenant'}]", ALICE);
    await_percent(QUEUES(low), QUEUES(other), 67);
    gpuarb_disconnect(alice.client);
}

/* Every process is in the cgroup "/", so a group tells Alice's job from her other work. */
TEST(a_job_shares_the_weight_of_its_users_own_tenant)
{
    struct session alice = connect_as(ALICE), job;
    gpuarb_queue other = start_busy(me, NULL), own = start_busy(&alice, NULL), in_job;

    write_config("'rules': [{'user': %d, 'weight_scope': 'user'}]", ALICE);
    CTL(1, "reload");
    assert_contains(printed.text, "is for a rule that makes a tenant of each job");

    reload("'rules': [{'user': %d, 'group': %d, 'cgroup': '/', 'weight_scope': 'user'}, "
           "{'user': %d, 'weight': 300}]",
           ALICE, JOBS, ALICE);
    assert_int_equal(setgroups(1, &(gid_t){ JOBS }), 0);
    job = connect_as(ALICE);
    assert_int_equal(setgroups(0, NULL), 0);
    in_job = start_busy(&job, NULL);
    await_percent(QUEUES(own, in_job), QUEUES(other), 75);
    CTL(0, "set", "--tenant", "uid:60001", "--weight", "100");
    await_percent(QUEUES(own, in_job), QUEUES(other), 50);
    CTL(0, "set", "--tenant", "uid:60001", "--weight", "none");
    gpuarb_disconnect(job.client);
    gpuarb_disconnect(alice.client);
}

static void change_policy_under_load(const char *from, const char *to,
                                     const gpuarb_queue queues[LOADED_QUEUES])
{
    gpuarb_job jobs[LOADED_QUEUES];

    reload("'policy': '%s'", from);
    for (size_t i = 0; i < LOADED_QUEUES; i++)
        jobs[i] = submit_spins(me, queues[i], 20, 100 * USEC);
    reload("'policy': '%s'", to);
    assert_string_equal(daemon_status(&shared_daemon)->policy, to);
    for (size_t i = 0; i < LOADED_QUEUES; i++)
        expect(me, jobs[i], GPUARB_OK);
}

TEST(jobs_survive_a_change_between_any_two_policies)
{
    gpuarb_queue queues[LOADED_QUEUES];

    queues[0] = open_queue(me, CONTRACT(.priority = 5, .deadline_ns = 3600 * SEC));
    queues[1] = open_queue(me, CONTRACT(.name = "partition", .cus = 1, .flags = GPUARB_EXCLUSIVE));
    queues[2] = open_queue(me, CONTRACT(.period_ns = 10 * MSEC, .budget_ns = MSEC, .cap = 90));
    CTL(0, "set", "partition", "--min", "10"); /* which makes it the last to have been admitted */
    for (const char *const *from = policy_names; *from; from++)
        for (const char *const *to = policy_names; *to; to++)
            change_policy_under_load(*from, *to, queues);
    assert_int_equal(times_logged(&shared_daemon, "has dropped"), 0);
}

TEST(the_arbiter_takes_over_from_observe_and_drops_only_what_does_not_fit)
{
    const struct gpuarb_contract *half = CONTRACT(.period_ns = SEC, .budget_ns = 600 * MSEC);
    gpuarb_queue first, second;
    gpuarb_job blocker, held;

    reload("'policy': 'observe'");
    first = open_queue(me, half);
    second = open_queue(me, half);
    blocker = start_blocker(me, open_queue(me, CONTRACT(.priority = 9)), 0);
    run(me, STEPS(NOOP));

    reload("'policy': 'arbiter'");
    held = submit(me, me->queue, STEPS(NOOP), NULL);
    expect_pending(me, held);
    assert_int_equal(queue_status(&shared_daemon, first)->asked->budget_ns, 600 * MSEC);
    assert_int_equal(queue_status(&shared_daemon, second)->asked->budget_ns, 0);
    assert_contains(queue_status(&shared_daemon, second)->granted->warning, "dropped a budget");
    release_blocker(me, 0);
    expect(me, blocker, GPUARB_OK);
    expect(me, held, GPUARB_OK);
    expect(me, submit(me, second, STEPS(NOOP), NULL), GPUARB_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHARES_TEST(a_queue_gets_its_minimum_below_a_busy_priority),
        SHARES_TEST(minimums_do_not_hold_a_light_server),
        SHARES_TEST(a_minimum_needs_a_rule),
        SHARES_TEST(a_class_has_one_minimum_and_so_has_a_tenant),
        SHARES_TEST(configured_minimums_are_admitted_when_the_configuration_loads),
        SHARES_TEST(a_tenants_own_priorities_leave_it_its_weight),
        SHARES_TEST(a_job_shares_the_weight_of_its_users_own_tenant),
        SHARES_TEST(jobs_survive_a_change_between_any_two_policies),
        SHARES_TEST(the_arbiter_takes_over_from_observe_and_drops_only_what_does_not_fit),
    };

    return run_on_cpu(tests, NULL);
}
