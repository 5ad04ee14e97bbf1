/* What a contract's terms promise, at their edges: admission, budgets, caps and gaps. */
#include "core/arbiter/arbiter.h"
#include "tests/property.h"

static struct {
    struct arbiter arbiter;
    struct arbiter_tenant tenant;
    struct arbiter_queue queues[8];
    struct arbiter_job jobs[8];
    struct arbiter_context worker, own_contexts[8];
    size_t queue_count, job_count;
    int64_t now;
    struct reason why;
} world;

#define try_open(...) open_with((struct contract){ __VA_ARGS__ })
#define add_queue(...) opened(try_open(__VA_ARGS__))

static void begin(void)
{
    memset(&world, 0, sizeof(world));
    world.now = SEC;
    arbiter_init(&world.arbiter, &(struct arbiter_settings){
                                     .cus = { 8, 1 },
                                     .priority_levels = 3,
                                     .max_blocking_ns = MSEC,
                                 });
    arbiter_init_tenant(&world.tenant);
    arbiter_add_context(&world.arbiter, &world.worker);
}

static int open_with(struct contract contract)
{
    struct arbiter_queue *queue = &world.queues[world.queue_count];
    int r;

    *queue = (struct arbiter_queue){
        .id = world.queue_count + 1, .context = &world.worker, .name = "q", .tenant = &world.tenant
    };
    r = arbiter_open_queue(&world.arbiter, queue, &contract, &world.why);
    world.queue_count += r == 0;
    return r;
}

static struct arbiter_queue *opened(int r)
{
    assert_int_equal(r, 0);
    return &world.queues[world.queue_count - 1];
}

static void pass(int64_t ns)
{
    enum action action;

    world.now += ns;
    while (arbiter_next(&world.arbiter, world.now, &action))
        continue;
}

static struct arbiter_job *submit_at(struct arbiter_queue *queue, int32_t priority)
{
    struct arbiter_job *job = &world.jobs[world.job_count++];

    *job = (struct arbiter_job){
        .id = world.job_count,
        .queue = queue,
        .release_ns = world.now,
        .deadline_ns = NEVER,
        .has_priority = true,
        .priority = priority,
    };
    arbiter_release(job, world.now);
    pass(0);
    return job;
}

static struct arbiter_job *submit(struct arbiter_queue *queue)
{
    return submit_at(queue, queue->contract.priority);
}

static void run(struct arbiter_job *job, int64_t ns)
{
    struct usage usage = { .began_ns = world.now, .until_ns = world.now + ns, .used_ns = ns };

    usage.drained = !job->grant.go;
    arbiter_used(job, &usage);
    pass(ns);
}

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

/* Runners with their own context */

static struct arbiter_queue *in_own_context(struct arbiter_queue *queue)
{
    queue->own_context = true;
    queue->context = &world.own_contexts[queue - world.queues];
    arbiter_add_context(&world.arbiter, queue->context);
    list_move_to_end(&queue->context->queues, &queue->in_context);
    return queue;
}

static struct grant pregrant(struct arbiter_queue *queue)
{
    pass(0);
    return arbiter_pregrant(queue, world.now);
}

TEST(a_grant_stands_until_an_active_queue_outranks_or_ties)
{
    struct arbiter_queue *high, *own, *peer, *low;
    struct arbiter_job *job;

    begin();
    high = add_queue(.priority = 5);
    own = in_own_context(add_queue(0));
    peer = add_queue(0);
    low = add_queue(.priority = -5);
    submit(low);
    assert_true(pregrant(own).go);
    assert_true(pregrant(own).contested);
    assert_false(pregrant(high).contested);

    job = submit(peer);
    assert_false(pregrant(own).go);
    assert_true(pregrant(high).go);
    arbiter_finish(job, OUTCOME_OK);
    submit(own);
    assert_true(pregrant(own).go); /* its own job is no rival */
    submit(peer);
    assert_false(pregrant(own).go); /* but a waiting peer is */
}

TEST(no_grant_stands_for_a_paused_queue_or_across_contexts_that_cannot_overlap)
{
    struct arbiter_queue *own, *same, *high;

    begin();
    high = add_queue(.priority = 5, .cu_count = 2);
    same = add_queue(.cu_count = 2);
    own = in_own_context(add_queue(.cu_count = 2));
    arbiter_pause(own, true);
    assert_false(pregrant(own).go);
    arbiter_pause(own, false);
    submit(high);
    assert_true(pregrant(same).go);
    assert_false(pregrant(own).go);
    world.arbiter.settings.contexts_overlap = true;
    assert_true(pregrant(own).go);
}

TEST(a_reservation_stands_above_priorities_while_it_has_budget)
{
    struct arbiter_queue *own;
    struct arbiter_job *job;

    begin();
    own = in_own_context(add_queue(.period_ns = 10 * MSEC, .budget_ns = 2 * MSEC));
    submit(add_queue(.priority = 50));
    assert_true(pregrant(own).go);
    job = submit(own);
    pass(MSEC);
    run(job, 2 * MSEC);
    arbiter_finish(job, OUTCOME_OK);
    assert_false(pregrant(own).go);
    pass(10 * MSEC);
    assert_true(pregrant(own).go);
}

TEST(a_pregrant_says_when_the_way_must_be_clear)
{
    struct arbiter_queue *own;
    int64_t released;

    begin();
    own = in_own_context(add_queue(0));
    released = world.now;
    arbiter_finish(submit(add_queue(.priority = 5, .period_ns = 10 * MSEC)), OUTCOME_OK);
    assert_int_equal(pregrant(own).gap.ends_ns, released + 10 * MSEC);
}

TEST(rivals_count_as_periodic_only_while_every_rival_is_expected_or_allows_overlap)
{
    struct arbiter_queue *own, *periodic, *peer;

    begin();
    own = in_own_context(add_queue(0));
    add_queue(.priority = -1);
    add_queue(.priority = 7, .overlap = true);
    assert_true(pregrant(own).contested && pregrant(own).rivals_periodic);
    periodic = add_queue(.priority = 5, .period_ns = 10 * MSEC);
    assert_false(pregrant(own).rivals_periodic);
    arbiter_finish(submit(periodic), OUTCOME_OK);
    assert_true(pregrant(own).rivals_periodic);

    peer = add_queue(.overlap = true);
    assert_false(pregrant(own).rivals_periodic);
    arbiter_close_queue(peer);
    assert_true(pregrant(own).rivals_periodic);
    add_queue(.priority = -5, .period_ns = 10 * MSEC, .budget_ns = MSEC);
    assert_false(pregrant(own).rivals_periodic);
}

TEST(a_peer_waits_for_an_unstoppable_job_until_its_timeout)
{
    struct arbiter_job *unit, *peer;

    begin();
    unit = submit(in_own_context(add_queue(.timeout_ns = SEC)));
    unit->unstoppable = true;
    arbiter_started(unit);
    peer = submit(add_queue(0));
    run(unit, 20 * MSEC);
    for (int i = 0; i < 9; i++) {
        pass(HANDOVER_TIMEOUT_NS);
        assert_false(unit->grant.go || peer->grant.go || unit->overdue);
    }
    pass(HANDOVER_TIMEOUT_NS);
    pass(HANDOVER_TIMEOUT_NS);
    assert_true(unit->overdue && peer->grant.go);
}

TEST(a_new_reservation_shortens_the_wait_for_a_job_that_is_already_draining)
{
    struct arbiter_job *held, *peer;

    begin();
    held = submit(in_own_context(add_queue(0)));
    arbiter_started(held);
    peer = submit(add_queue(0));
    run(held, 20 * MSEC);
    pass(2 * MSEC);
    assert_false(held->grant.go || peer->grant.go);
    add_queue(.period_ns = 10 * MSEC, .budget_ns = MSEC);
    pass(USEC);
    assert_true(peer->grant.go);
}

TEST(a_job_that_started_unasked_is_waited_for_as_if_it_had_been_granted)
{
    struct arbiter_job *first, *pregranted;

    begin();
    first = submit(add_queue(0));
    pregranted = submit(in_own_context(add_queue(0)));
    arbiter_start_pregranted(pregranted, world.now, world.now);
    assert_int_equal(pregranted->grant_ns, world.now);
    arbiter_cancel(pregranted);
    assert_int_equal(pregranted->recall, OUTCOME_CANCELLED);
    assert_int_equal(pregranted->outcome, OUTCOME_NONE);
    assert_true(first->grant.go);
}

static void start_unasked(struct arbiter_queue *queue)
{
    struct arbiter_job *job = submit(queue);

    job->unstoppable = true;
    arbiter_start_pregranted(job, world.now, world.now);
    pass(0);
}

TEST(unasked_starts_keep_a_reservation_waiting_for_one_launch_at_most)
{
    struct arbiter_queue *reserved;
    struct arbiter_job *job;

    begin();
    reserved = add_queue(.period_ns = 10 * MSEC, .budget_ns = MSEC);
    start_unasked(in_own_context(add_queue(.priority = -5)));
    job = submit(reserved);
    for (int i = 0; i < 4; i++) {
        assert_false(job->grant.go);
        start_unasked(in_own_context(add_queue(.priority = -5)));
        pass(MSEC / 4);
    }
    assert_true(job->grant.go);
}

TEST(nobody_waits_for_an_unasked_start_of_a_queue_that_was_stopped)
{
    struct arbiter_queue *paused;

    begin();
    paused = in_own_context(add_queue(0));
    arbiter_pause(paused, true);
    start_unasked(paused);
    assert_true(submit(add_queue(0))->grant.go);
}

static struct arbiter_queue *visit_with(const struct saved_usage *saved_usage)
{
    static struct arbiter_tenant visitor;
    struct arbiter_queue *queue = &world.queues[world.queue_count++];

    memset(&visitor, 0, sizeof(visitor));
    arbiter_init_tenant(&visitor);
    arbiter_restore_usage(&visitor, saved_usage);
    *queue = (struct arbiter_queue){
        .id = world.queue_count, .context = &world.worker, .name = "q", .tenant = &visitor
    };
    return opened(arbiter_open_queue(&world.arbiter, queue, &(struct contract){ 0 }, &world.why));
}

TEST(a_tenant_that_goes_and_returns_still_owes_its_peers_their_turns)
{
    struct saved_usage saved_usage = { 0 };
    struct arbiter_job *hog, *peer;

    begin();
    hog = submit(visit_with(&saved_usage));
    peer = submit(add_queue(0));
    run(hog, SEC);
    arbiter_finish(hog, OUTCOME_OK);
    arbiter_close_queue(hog->queue);
    pass(0);
    arbiter_remove_queue(hog->queue);
    arbiter_save_usage(hog->queue->tenant, &saved_usage);

    submit(visit_with(&saved_usage));
    run(peer, 900 * MSEC);
    assert_true(peer->grant.go);
    run(peer, 200 * MSEC);
    assert_false(peer->grant.go);
}

TEST(idle_time_costs_a_turn_but_is_not_use)
{
    struct arbiter_job *idler, *peer;

    begin();
    idler = submit(in_own_context(add_queue(.cap = 10)));
    peer = submit(add_queue(0));
    pass(20 * MSEC);
    arbiter_idled(idler, 20 * MSEC, world.now);
    pass(0);
    run(idler, 0);
    assert_true(peer->grant.go);
    assert_int_equal(idler->queue->used_ns, 0);
    assert_int_equal(arbiter_stop(idler->queue, world.now), STOP_NONE);
}

TEST(a_stalled_runner_holds_only_its_own_context_and_still_times_out)
{
    struct arbiter_job *stuck, *sibling, *other;

    begin();
    stuck = submit(add_queue(.priority = 5, .timeout_ns = SEC));
    sibling = submit(add_queue(.priority = 1));
    other = submit(in_own_context(add_queue(0)));
    assert_false(other->grant.go);
    arbiter_stall(stuck->queue, true);
    arbiter_stall(sibling->queue, true);
    pass(0);
    assert_true(stuck->grant.go && other->grant.go && !sibling->grant.go);
    pass(SEC);
    assert_true(stuck->overdue);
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
        cmocka_unit_test(a_grant_stands_until_an_active_queue_outranks_or_ties),
        cmocka_unit_test(no_grant_stands_for_a_paused_queue_or_across_contexts_that_cannot_overlap),
        cmocka_unit_test(a_reservation_stands_above_priorities_while_it_has_budget),
        cmocka_unit_test(a_pregrant_says_when_the_way_must_be_clear),
        cmocka_unit_test(
            rivals_count_as_periodic_only_while_every_rival_is_expected_or_allows_overlap),
        cmocka_unit_test(a_new_reservation_shortens_the_wait_for_a_job_that_is_already_draining),
        cmocka_unit_test(a_peer_waits_for_an_unstoppable_job_until_its_timeout),
        cmocka_unit_test(a_job_that_started_unasked_is_waited_for_as_if_it_had_been_granted),
        cmocka_unit_test(unasked_starts_keep_a_reservation_waiting_for_one_launch_at_most),
        cmocka_unit_test(nobody_waits_for_an_unasked_start_of_a_queue_that_was_stopped),
        cmocka_unit_test(a_tenant_that_goes_and_returns_still_owes_its_peers_their_turns),
        cmocka_unit_test(idle_time_costs_a_turn_but_is_not_use),
        cmocka_unit_test(a_stalled_runner_holds_only_its_own_context_and_still_times_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
