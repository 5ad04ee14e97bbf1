/* What a group of queues is admitted to. tests/simulator/runs.c tests how groups are scheduled. */
#include "core/arbiter/arbiter.h"
#include "tests/test.h"

static struct {
    struct arbiter arbiter;
    struct arbiter_tenant tenant;
    struct arbiter_context context;
    struct arbiter_group groups[2];
    struct arbiter_queue queues[8];
    size_t queue_count;
    struct reason why;
} world;

#define TERMS(...) (&(const struct contract){ __VA_ARGS__ })
#define MOST_OF_THE_DEVICE TERMS(.period_ns = 10 * MSEC, .budget_ns = 6 * MSEC)

static struct arbiter_group *const first = &world.groups[0], *const second = &world.groups[1];

static void begin(void)
{
    memset(&world, 0, sizeof(world));
    arbiter_init(&world.arbiter, &(struct arbiter_settings){
                                     .cus = { 8, 1 },
                                     .priority_levels = 3,
                                     .max_blocking_ns = MSEC,
                                 });
    arbiter_init_tenant(&world.tenant);
    arbiter_add_context(&world.arbiter, &world.context);
    first->name = "first";
    second->name = "second";
}

static int open_group(struct arbiter_group *group, const struct contract *contract)
{
    return arbiter_open_group(&world.arbiter, group, &world.tenant, contract, &world.why);
}

/* Returns NULL if the queue is refused. */
static struct arbiter_queue *join(struct arbiter_group *group, const struct contract *contract)
{
    struct arbiter_queue *queue = &world.queues[world.queue_count++];

    *queue = (struct arbiter_queue){
        .id = world.queue_count,
        .context = &world.context,
        .name = "q",
        .tenant = &world.tenant,
        .group = group,
    };
    return arbiter_open_queue(&world.arbiter, queue, contract, &world.why) < 0 ? NULL : queue;
}

static void leave(struct arbiter_queue *queue)
{
    arbiter_close_queue(queue);
    arbiter_remove_queue(queue);
}

TEST(a_groups_budget_is_admitted_once_and_held_until_it_closes)
{
    begin();
    assert_int_equal(open_group(first, MOST_OF_THE_DEVICE), 0);
    struct arbiter_queue *a = join(first, TERMS(0)), *b = join(first, TERMS(0));

    assert_true(a && b && arbiter_has_ranks(&world.arbiter));
    assert_non_null(join(NULL, TERMS(.period_ns = 10 * MSEC, .budget_ns = 3 * MSEC)));
    leave(a);
    leave(b);
    assert_int_equal(open_group(second, MOST_OF_THE_DEVICE), -EBUSY);
    assert_contains(world.why.text, "run \"second\" cannot reserve");
    arbiter_close_group(first);
    assert_int_equal(open_group(second, MOST_OF_THE_DEVICE), 0);
}

TEST(members_own_budgets_must_fit_under_the_groups_cap_together)
{
    begin();
    assert_int_equal(open_group(first, TERMS(.cap = 30)), 0);
    assert_non_null(join(first, TERMS(.period_ns = 10 * MSEC, .budget_ns = 2 * MSEC)));
    assert_null(join(first, TERMS(.period_ns = 10 * MSEC, .budget_ns = 2 * MSEC)));
    assert_contains(world.why.text, "a budget of 1.00 ms would fit");
    assert_int_equal(arbiter_amend_group(first, TERMS(.cap = 19), &world.why), -EBUSY);
    assert_int_equal(arbiter_amend_group(first, TERMS(.cap = 20), &world.why), 0);
}

TEST(a_withheld_burst_holds_a_member_only_until_its_use_is_paid_for)
{
    struct arbiter_job job = { .id = 1, .deadline_ns = NEVER };

    begin();
    assert_int_equal(open_group(first, TERMS(.cap = 50)), 0);
    job.queue = join(first, TERMS(0));
    arbiter_release(&job, SEC);
    arbiter_used(&job, &(struct usage){ SEC, SEC + 4 * MSEC, .used_ns = 4 * MSEC });
    assert_int_equal(arbiter_stop(job.queue, SEC + 4 * MSEC), STOP_NONE);
    arbiter_withhold_burst(job.queue, SEC + 6 * MSEC);
    assert_int_equal(arbiter_stop(job.queue, SEC + 5 * MSEC), STOP_CAPPED);
    assert_int_equal(arbiter_stop(job.queue, SEC + 6 * MSEC), STOP_NONE);
    arbiter_withhold_burst(job.queue, 2 * SEC);
    assert_int_equal(arbiter_stop(job.queue, SEC + 7 * MSEC), STOP_CAPPED);
    assert_int_equal(arbiter_stop(job.queue, SEC + 8 * MSEC), STOP_NONE);
}

TEST(a_class_groups_cap_binds_members_of_other_groups_until_they_leave_it)
{
    struct arbiter_job job = { .id = 1, .deadline_ns = NEVER };
    struct arbiter_queue *other;

    begin();
    assert_int_equal(open_group(first, TERMS(.cap = 100)), 0);
    assert_int_equal(open_group(second, TERMS(.cap = 10)), 0);
    job.queue = join(first, TERMS(0));
    other = join(NULL, TERMS(0));
    arbiter_set_class_group(job.queue, second);
    arbiter_set_class_group(other, second);
    arbiter_release(&job, SEC);
    arbiter_used(&job, &(struct usage){ SEC, SEC + 10 * MSEC, .used_ns = 10 * MSEC });
    assert_int_equal(arbiter_stop(other, SEC + 80 * MSEC), STOP_CAPPED);
    assert_int_equal(arbiter_stop(other, SEC + 100 * MSEC), STOP_NONE);
    arbiter_set_class_group(other, NULL);
    assert_int_equal(arbiter_stop(other, SEC + 80 * MSEC), STOP_NONE);
    assert_int_equal(arbiter_stop(job.queue, SEC + 80 * MSEC), STOP_CAPPED);
}

TEST(a_member_runs_on_its_class_groups_budget_unless_its_group_has_one)
{
    struct arbiter_queue *queue;

    begin();
    assert_int_equal(open_group(first, TERMS(0)), 0);
    assert_int_equal(open_group(second, MOST_OF_THE_DEVICE), 0);
    queue = join(first, TERMS(0));
    arbiter_set_class_group(queue, second);
    assert_ptr_equal(queue->reservation, &second->reservation);
    assert_true(arbiter_has_ranks(&world.arbiter));
    assert_int_equal(
        arbiter_amend_group(first, TERMS(.period_ns = 10 * MSEC, .budget_ns = MSEC), &world.why),
        0);
    assert_ptr_equal(queue->reservation, &first->reservation);
}

TEST(an_amendment_reaches_open_members_and_a_refused_one_changes_nothing)
{
    begin();
    assert_int_equal(open_group(first, TERMS(0)), 0);
    assert_non_null(join(first, TERMS(0)));
    assert_false(arbiter_has_ranks(&world.arbiter));
    assert_int_equal(arbiter_amend_group(first, MOST_OF_THE_DEVICE, &world.why), 0);
    assert_true(arbiter_has_ranks(&world.arbiter));
    assert_int_equal(
        arbiter_amend_group(first, TERMS(.period_ns = MSEC, .budget_ns = MSEC), &world.why),
        -EBUSY);
    assert_int_equal(open_group(second, MOST_OF_THE_DEVICE), -EBUSY);
    assert_int_equal(arbiter_amend_group(first, TERMS(0), &world.why), 0);
    assert_false(arbiter_has_ranks(&world.arbiter));
}

TEST(kept_cus_outlast_their_queue_and_are_open_only_to_members)
{
    begin();
    assert_int_equal(open_group(first, TERMS(0)), 0);
    struct arbiter_queue *trial = join(first, TERMS(.cu_count = 3, .exclusive = true));
    const struct contract same = { .has_mask = true, .mask = trial->cus, .exclusive = true };

    arbiter_keep_cus(trial);
    leave(trial);
    assert_null(join(NULL, &same));
    struct arbiter_queue *a = join(first, &same), *b = join(first, &same);

    assert_true(a && b);
    leave(a);
    leave(b);
    assert_true(cu_set_equal(&world.arbiter.partitioned, &same.mask));
    arbiter_close_group(first);
    assert_non_null(join(NULL, &same));
}

static struct grant pregrant_of(struct arbiter_queue *queue)
{
    struct grant grant = arbiter_pregrant(queue, SEC);

    assert_true(grant.go);
    return grant;
}

TEST(members_of_one_reservation_are_paced_tightly_only_for_a_queue_that_can_outrank_them)
{
    begin();
    assert_int_equal(open_group(first, MOST_OF_THE_DEVICE), 0);
    struct arbiter_queue *a = join(first, TERMS(0)), *b = join(first, TERMS(0)), *higher;
    struct arbiter_job job = { .id = 1, .queue = a, .release_ns = SEC, .deadline_ns = NEVER };
    enum action action;

    assert_true(b && join(NULL, TERMS(.priority = 50)));
    arbiter_release(&job, SEC);
    while (arbiter_next(&world.arbiter, SEC, &action))
        continue;
    assert_int_equal(pregrant_of(a).allowance_ns, LOOSE_ALLOWANCE_NS);
    higher = join(first, TERMS(.priority = 1));
    assert_int_equal(pregrant_of(a).allowance_ns, TIGHT_ALLOWANCE_NS);
    leave(higher);
    assert_non_null(join(NULL, TERMS(.period_ns = 10 * MSEC, .budget_ns = MSEC)));
    assert_int_equal(pregrant_of(a).allowance_ns, TIGHT_ALLOWANCE_NS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_groups_budget_is_admitted_once_and_held_until_it_closes),
        cmocka_unit_test(members_own_budgets_must_fit_under_the_groups_cap_together),
        cmocka_unit_test(a_withheld_burst_holds_a_member_only_until_its_use_is_paid_for),
        cmocka_unit_test(a_class_groups_cap_binds_members_of_other_groups_until_they_leave_it),
        cmocka_unit_test(a_member_runs_on_its_class_groups_budget_unless_its_group_has_one),
        cmocka_unit_test(an_amendment_reaches_open_members_and_a_refused_one_changes_nothing),
        cmocka_unit_test(kept_cus_outlast_their_queue_and_are_open_only_to_members),
        cmocka_unit_test(
            members_of_one_reservation_are_paced_tightly_only_for_a_queue_that_can_outrank_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
