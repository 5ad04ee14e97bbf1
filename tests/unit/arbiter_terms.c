/* What a contract's terms promise, at their edges: admission, budgets, caps and gaps. */
#include "tests/property.h"
#include "tests/unit/arbiter/queues.h"

/* Admission */

TEST(a_lone_reservation_gets_its_window_less_one_launch)
{
    begin();
    assert_int_equal(try_open(.period_ns = 3 * MSEC, .budget_ns = 2 * MSEC + 1), -EBUSY);
    assert_int_equal(try_open(.period_ns = SEC, .deadline_ns = 3 * MSEC, .budget_ns = 2 * MSEC + 1),
                     -EBUSY);
    assert_int_equal(try_open(.period_ns = 3 * MSEC, .deadline_ns = SEC, .budget_ns = 2 * MSEC + 1),
                     -EBUSY);
    add_queue(.period_ns = 3 * MSEC, .budget_ns = 2 * MSEC);
}

TEST(a_short_window_must_leave_room_for_the_longer_ones)
{
    begin();
    struct arbiter_queue *slow = add_queue(.period_ns = 100 * MSEC, .budget_ns = 89 * MSEC);
    assert_int_equal(try_open(.period_ns = 10 * MSEC, .budget_ns = MSEC + 1), -EBUSY);
    assert_contains(world.why.text, "a budget of 1.00 ms would fit");
    add_queue(.period_ns = 10 * MSEC, .budget_ns = MSEC);

    arbiter_close_queue(slow);
    add_queue(.period_ns = 10 * MSEC, .budget_ns = 8 * MSEC);
}

TEST(nothing_fits_where_less_than_the_least_budget_is_left)
{
    begin();
    assert_int_equal(try_open(.period_ns = MSEC / 2, .budget_ns = USEC), -EBUSY);
    assert_contains(world.why.text, "nothing would fit");
    assert_int_equal(try_open(.period_ns = MSEC + 999, .budget_ns = USEC), -EBUSY);
    assert_contains(world.why.text, "nothing would fit");
}

TEST(budgets_stay_within_caps)
{
    begin();
    world.tenant.cap = 30;
    assert_int_equal(try_open(.period_ns = SEC, .budget_ns = 100 * MSEC + 1, .cap = 10), -EBUSY);
    add_queue(.period_ns = SEC, .budget_ns = 100 * MSEC, .cap = 10);
    assert_int_equal(try_open(.period_ns = SEC, .budget_ns = 200 * MSEC + 1), -EBUSY);
    assert_contains(world.why.text, "cap");
    add_queue(.period_ns = SEC, .budget_ns = 200 * MSEC);
}

static int64_t budget_said_to_fit(void)
{
    const char *offer = strstr(world.why.text, "a budget of ");
    char *unit;
    double number;

    if (!offer)
        return 0;
    number = strtod(offer + strlen("a budget of "), &unit);
    number *= unit[1] == 's' ? 1e9 : unit[1] == 'm' ? 1e6 : unit[1] == 'n' ? 1 : 1e3;
    return (int64_t)(number + 0.5);
}

static void check_the_documented_formula(void)
{
    for (size_t i = 0; i < world.queue_count; i++) {
        int64_t window = contract_window(&world.queues[i].contract);
        double load = (double)MSEC / (double)window;

        for (size_t j = 0; j < world.queue_count; j++) {
            const struct contract *other = &world.queues[j].contract;

            if (contract_window(other) <= window)
                load += (double)other->budget_ns / (double)contract_window(other);
        }
        assert_true(load < 1 + 1e-9);
    }
}

PROPERTY(the_budget_said_to_fit_does_and_little_more, 1000)
{
    begin();
    world.tenant.cap = one_in(3) ? (uint32_t)between(1, 100) : 0;
    for (int i = 0; i < 7; i++) {
        struct contract contract = { .period_ns = MSEC + any_magnitude(35) };
        int64_t fits;

        contract.deadline_ns = one_in(3) ? between(1, 2 * contract.period_ns) : 0;
        contract.budget_ns = between(USEC, contract.period_ns / 2);
        fits = open_with(contract) < 0 ? budget_said_to_fit() : 0;
        if (fits) {
            contract.budget_ns = fits + fits / 100;
            assert_int_equal(open_with(contract), -EBUSY);
            contract.budget_ns = fits;
            assert_int_equal(open_with(contract), 0);
        }
        check_the_documented_formula();
    }
}

TEST(a_refused_amendment_keeps_the_priority_that_a_job_has_used)
{
    begin();
    struct arbiter_queue *queue = add_queue(.priority = 0);
    arbiter_finish(submit_at(queue, 9), OUTCOME_OK);
    struct arbiter_job *job = submit(add_queue(.priority = 5));

    assert_int_equal(arbiter_amend_queue(queue, &(struct contract){ .cap = 101 }, &world.why),
                     -ERANGE);
    pass(0);
    assert_true(job->grant.contested);
}

/* Budgets */

TEST(a_launch_that_outlasts_the_budget_is_paid_for_in_later_periods)
{
    begin();
    struct arbiter_job *job = submit(add_queue(.period_ns = 2 * MSEC, .budget_ns = 100 * USEC));
    submit(add_queue(.priority = 1));
    run(job, 100 * USEC);
    assert_false(job->grant.go);
    run(job, 900 * USEC);

    pass(19 * MSEC - 1);
    assert_false(job->grant.go);
    pass(1);
    assert_true(job->grant.go);
}

TEST(the_longest_excess_over_the_least_budget_does_not_overflow)
{
    begin();
    struct arbiter_job *job = submit(add_queue(.period_ns = 60 * SEC, .budget_ns = USEC));
    submit(add_queue(.priority = 1));
    run(job, 200 * SEC);
    assert_false(job->grant.go);
}

TEST(a_job_held_on_a_scrap_of_budget_does_not_report_at_every_look)
{
    begin();
    struct arbiter_job *job = submit(add_queue(.period_ns = 10 * MSEC, .budget_ns = MSEC));
    submit(add_queue(.priority = 1));
    run(job, MSEC - 1);
    run(job, 1);
    assert_false(job->grant.go);
    assert_true(job->grant.report_ns >= 10 * USEC);
}

TEST(amending_a_budget_does_not_refill_it)
{
    struct contract contract = { .period_ns = 10 * MSEC, .budget_ns = 2 * MSEC };

    begin();
    struct arbiter_job *job = submit(opened(open_with(contract)));
    run(job, MSEC);
    contract.budget_ns = 4 * MSEC;
    assert_int_equal(arbiter_amend_queue(job->queue, &contract, &world.why), 0);
    pass(0);
    assert_int_equal(job->grant.budget_ns, 2 * MSEC);
}

TEST(a_cap_that_admitted_a_budget_does_not_interrupt_it)
{
    begin();
    struct arbiter_job *job =
        submit(add_queue(.period_ns = 100 * MSEC, .budget_ns = 10 * MSEC, .cap = 10));
    for (int i = 0; i < 10; i++) {
        assert_true(job->grant.go);
        run(job, MSEC);
    }
    run(job, 2 * MSEC);
    assert_false(job->grant.go);
}

TEST(what_is_owed_under_one_cap_is_paid_at_the_rate_of_the_next)
{
    begin();
    struct arbiter_job *job = submit(add_queue(.cap = 1));
    run(job, SEC);
    assert_int_equal(arbiter_amend_queue(job->queue, &(struct contract){ .cap = 50 }, &world.why),
                     0);
    pass(0);
    pass(1900 * MSEC);
    assert_false(job->grant.go);
    pass(100 * MSEC);
    assert_true(job->grant.go);
}

/* Waiting */

TEST(a_queue_that_allows_overlap_does_not_wait_for_the_lower_work_beside_it)
{
    begin();
    add_queue(.period_ns = SEC, .budget_ns = MSEC);
    struct arbiter_job *low = submit(add_queue(.priority = 0));
    struct arbiter_job *high = submit(add_queue(.priority = 1, .overlap = true));
    assert_true(low->grant.go && high->grant.go);
}

TEST(a_new_partition_does_not_wait_for_a_job_that_only_moves)
{
    begin();
    add_queue(.period_ns = SEC, .budget_ns = MSEC, .cu_count = 1);
    struct arbiter_job *moved = submit(add_queue(.priority = 0));
    struct arbiter_job *own = submit(add_queue(.priority = 1, .cu_count = 2, .exclusive = true));
    assert_true(own->grant.go && moved->grant.go);
    assert_false(cu_set_intersects(&own->grant.cus, &moved->grant.cus));
}

TEST(the_way_is_not_cleared_for_a_queue_that_has_fallen_behind)
{
    begin();
    struct arbiter_job *behind = submit(add_queue(.period_ns = 10 * MSEC, .budget_ns = MSEC));
    struct arbiter_job *other = submit(add_queue(.priority = 1));
    run(behind, MSEC);
    run(behind, 0);
    assert_true(other->grant.go);
    assert_int_equal(other->grant.gap.ends_ns, NEVER);

    arbiter_finish(behind, OUTCOME_CANCELLED);
    pass(0);
    assert_int_equal(other->grant.gap.ends_ns, SEC + 10 * MSEC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_reservation_gets_its_window_less_one_launch),
        cmocka_unit_test(a_short_window_must_leave_room_for_the_longer_ones),
        cmocka_unit_test(nothing_fits_where_less_than_the_least_budget_is_left),
        cmocka_unit_test(budgets_stay_within_caps),
        property_test(the_budget_said_to_fit_does_and_little_more),
        cmocka_unit_test(a_refused_amendment_keeps_the_priority_that_a_job_has_used),
        cmocka_unit_test(a_launch_that_outlasts_the_budget_is_paid_for_in_later_periods),
        cmocka_unit_test(the_longest_excess_over_the_least_budget_does_not_overflow),
        cmocka_unit_test(a_job_held_on_a_scrap_of_budget_does_not_report_at_every_look),
        cmocka_unit_test(amending_a_budget_does_not_refill_it),
        cmocka_unit_test(a_cap_that_admitted_a_budget_does_not_interrupt_it),
        cmocka_unit_test(what_is_owed_under_one_cap_is_paid_at_the_rate_of_the_next),
        cmocka_unit_test(a_queue_that_allows_overlap_does_not_wait_for_the_lower_work_beside_it),
        cmocka_unit_test(a_new_partition_does_not_wait_for_a_job_that_only_moves),
        cmocka_unit_test(the_way_is_not_cleared_for_a_queue_that_has_fallen_behind),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
