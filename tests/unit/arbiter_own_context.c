/* Runners that have their own context: their pregrants, and who waits for their jobs. */
#include "tests/unit/arbiter/queues.h"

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
