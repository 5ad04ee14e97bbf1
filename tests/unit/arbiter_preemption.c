/* Which time slice each context gets, and how its work is then paced. */
#include "tests/unit/arbiter/programs.h"

/* The choice */

TEST(a_slice_is_short_below_a_rival_long_at_the_top_and_otherwise_the_default)
{
    begin();
    struct program *trainer = gated(.priority = -10);
    assert_slice(trainer, 0);

    struct program *server = gated(.priority = 50);
    assert_slice(trainer, SHORTEST_SLICE_NS);
    assert_slice(server, LONG_SLICE_NS);

    struct program *equal = gated(.priority = 50);
    assert_slice(trainer, SHORTEST_SLICE_NS);
    assert_slice(server, 0);
    assert_slice(equal, 0);

    close_program(server);
    assert_slice(equal, LONG_SLICE_NS);
    close_program(equal);
    assert_slice(trainer, 0);
    assert_slice(equal, 0);
}

TEST(preemption_can_be_turned_off_and_on)
{
    begin();
    struct program *trainer = gated(.priority = -10), *server = gated(.priority = 50);
    struct arbiter_job *step = submit(trainer);

    arbiter_allow_preemption(&world.arbiter, false);
    settle();
    assert_slice(trainer, 0);
    assert_slice(server, 0);
    assert_int_equal(step->grant.allowance_ns, TIGHT_ALLOWANCE_NS);
    assert_false(arbiter_wants_survey(&world.arbiter));

    arbiter_allow_preemption(&world.arbiter, true);
    settle();
    assert_slice(trainer, SHORTEST_SLICE_NS);
    assert_true(arbiter_wants_survey(&world.arbiter));
}

TEST(a_context_is_long_only_if_all_its_queues_are_on_top)
{
    begin();
    struct program *mixed = gated(.priority = 50), *other = gated(.priority = 10);

    add_second_queue(mixed, 0);
    assert_slice(mixed, 0);
    assert_slice(other, SHORTEST_SLICE_NS);
}

TEST(jobs_change_no_slice)
{
    begin();
    struct program *trainer = gated(.priority = -10), *server = gated(.priority = 50);
    enum action action;

    submit(trainer);
    for (int i = 1; i <= 20; i++) {
        struct arbiter_job *job = submit(server);

        world.now += i * MSEC;
        arbiter_used(job, &(struct usage){ .until_ns = world.now, .used_ns = i * MSEC });
        arbiter_finish(job, OUTCOME_OK);
        while (arbiter_next(&world.arbiter, world.now, &action))
            continue;
        assert_null(arbiter_next_reconfigured(&world.arbiter));
    }
}

TEST(beside_overlap_the_slice_is_a_tenth_of_a_typical_job)
{
    begin();
    struct program *trainer = gated(.priority = -10);
    struct program *server = gated(.priority = 50, .overlap = true);

    assert_slice(server, 0);
    assert_true(server->context.wanted.preempts);
    run_one_job(server, 5 * MSEC);
    assert_slice(trainer, 500 * USEC);
    run_one_job(server, 6 * MSEC);
    assert_slice(trainer, 500 * USEC);
    for (int i = 0; i < 20; i++)
        run_one_job(server, 40 * MSEC);
    assert_slice(trainer, 1500 * USEC);

    bare_lease(.priority = 0);
    assert_false(server->context.wanted.preempts);
}

TEST(below_many_waits_a_context_is_short_only_while_its_launches_are_long)
{
    begin();
    struct program *trainer = gated(.priority = -10), *server = gated(.priority = 50);
    struct arbiter_job *step = submit(trainer);

    arbiter_note_waits(&server->queue, 8);
    report(step, 0, (struct usage){ .longest_ns = 8 * PREEMPTION_NS });
    assert_slice(trainer, 0);
    assert_int_equal(step->grant.allowance_ns, TIGHT_ALLOWANCE_NS);

    report(step, 0, (struct usage){ .longest_ns = 8 * PREEMPTION_NS + 1 });
    assert_slice(trainer, SHORTEST_SLICE_NS);
    assert_int_equal(step->grant.allowance_ns, TIGHT_ALLOWANCE_NS);

    report(step, 0, (struct usage){ .longest_ns = 2 * MSEC });
    pass(5 * SEC);
    assert_slice(trainer, 0);
}

/* Pacing */

TEST(pacing_is_tight_until_the_short_slice_has_been_read_back)
{
    begin();
    struct program *trainer = gated(.priority = -10);

    trainer->lags = true;
    gated(.priority = 50);
    struct arbiter_job *step = submit(trainer);
    assert_false(step->grant.preemptible);
    assert_int_equal(step->grant.allowance_ns, TIGHT_ALLOWANCE_NS);

    arbiter_slice_applied(&trainer->context, true, SHORTEST_SLICE_NS);
    settle();
    assert_true(step->grant.preemptible);
    assert_int_equal(step->grant.allowance_ns, NEVER);

    arbiter_slice_applied(&trainer->context, false, 0);
    settle();
    assert_false(step->grant.preemptible);
    assert_int_equal(step->grant.allowance_ns, TIGHT_ALLOWANCE_NS);
}

TEST(a_cap_needs_loose_pacing_and_a_rival_in_the_context_tight)
{
    begin();
    struct program *trainer = gated(.priority = -10, .cap = 50);

    gated(.priority = 50);
    struct arbiter_job *step = submit(trainer);
    assert_int_equal(step->grant.allowance_ns, LOOSE_ALLOWANCE_NS);
    add_second_queue(trainer, 0);
    assert_slice(trainer, SHORTEST_SLICE_NS);
    assert_int_equal(step->grant.allowance_ns, TIGHT_ALLOWANCE_NS);
}

/* Short launches */

static void run_launches(struct arbiter_job *job, int64_t each_ns, int64_t total_ns)
{
    pass(total_ns);
    report(job, total_ns, (struct usage){ .longest_ns = each_ns });
}

TEST(a_worker_with_short_launches_is_left_to_drain_and_a_program_is_not)
{
    for (int is_worker = 0; is_worker < 2; is_worker++) {
        begin();
        struct program *low = is_worker ? hosted(gated(.priority = 0)) : gated(.priority = 0);

        gated(.priority = 50);
        struct arbiter_job *job = submit(low);

        assert_slice(low, SHORTEST_SLICE_NS);
        run_launches(job, 30 * USEC, 100 * MSEC);
        assert_slice(low, is_worker ? 0 : SHORTEST_SLICE_NS);
        assert_int_equal(job->grant.allowance_ns, is_worker ? TIGHT_ALLOWANCE_NS : NEVER);
    }
}

TEST(only_a_higher_queue_of_the_same_worker_shortens_the_lead)
{
    for (int is_worker = 0; is_worker < 2; is_worker++) {
        begin();
        struct program *low = is_worker ? hosted(gated(.priority = 0)) : gated(.priority = 0);

        gated(.priority = 50);
        struct arbiter_job *job = submit(low);

        assert_false(job->grant.outranked_in_worker);
        add_second_queue(low, 10);
        assert_int_equal(job->grant.outranked_in_worker, is_worker);
    }
}

TEST(a_long_launch_makes_a_worker_preemptible_for_longer_each_time)
{
    begin();
    struct program *low = hosted(gated(.priority = 0));

    gated(.priority = 50);
    struct arbiter_job *job = submit(low);

    run_launches(job, 30 * USEC, 100 * MSEC);
    run(job, MSEC); /* a launch that has not ended yet */
    assert_slice(low, SHORTEST_SLICE_NS);
    run_launches(job, 30 * USEC, 100 * MSEC);
    assert_slice(low, SHORTEST_SLICE_NS);
    run_launches(job, 30 * USEC, 100 * MSEC);
    assert_slice(low, 0);
    run_launches(job, 300 * USEC, 300 * USEC);
    assert_slice(low, SHORTEST_SLICE_NS);
}

/* Reservations and periods */

TEST(a_reservation_preempts_a_higher_priority_without_waiting)
{
    begin();
    struct program *trainer = gated(.priority = 90);
    struct program *camera = gated(.period_ns = 10 * MSEC, .budget_ns = 2 * MSEC);
    struct arbiter_job *step = submit(trainer);

    assert_slice(trainer, SHORTEST_SLICE_NS);
    assert_slice(camera, LONG_SLICE_NS);
    run(step, MSEC);
    assert_true(submit(camera)->grant.go);
    assert_false(step->grant.go);
}

TEST(admission_allows_for_a_preemption_however_low_max_blocking_is)
{
    const struct contract tight = { .period_ns = MSEC, .budget_ns = MSEC - PREEMPTION_NS + USEC };
    struct reason why;

    begin_with(&policy_arbiter, 100 * USEC);
    struct program *camera = gated(.priority = 0);
    assert_int_equal(open_in(camera, &world.second_queue, tight, &why), -EBUSY);
    assert_contains(why.text, "one preemption of 400 us");
    arbiter_allow_preemption(&world.arbiter, false);
    assert_int_equal(open_in(camera, &world.second_queue, tight, &why), 0);
}

TEST(a_periodic_context_preloads_after_others_have_cleared_the_way)
{
    begin();
    struct program *trainer = gated(.priority = -10);
    struct program *camera = gated(.priority = 50, .period_ns = 10 * MSEC);
    const int64_t next_ns = world.now + 10 * MSEC;

    assert_int_equal(camera->context.wanted.preload_ns, 0);
    run_one_job(camera, MSEC);
    struct arbiter_job *step = submit(trainer);
    assert_in_range(camera->context.wanted.preload_ns, next_ns - MSEC, next_ns - 200 * USEC);
    assert_in_range(step->grant.gap.ends_ns, next_ns - MSEC, camera->context.wanted.preload_ns);
    assert_int_equal(step->grant.allowance_ns, LOOSE_ALLOWANCE_NS);

    pass(40 * MSEC);
    assert_int_equal(camera->context.wanted.preload_ns, 0);
    run_one_job(camera, MSEC);
    close_program(trainer);
    assert_int_equal(camera->context.wanted.preload_ns, 0);
}

TEST(edf_lets_a_context_with_deadlines_preempt_one_without)
{
    begin_with(&policy_edf, MSEC);
    struct program *plain = gated(.priority = 50), *timely = gated(.deadline_ns = 5 * MSEC);

    assert_slice(plain, SHORTEST_SLICE_NS);
    assert_slice(timely, LONG_SLICE_NS);
}

TEST(rm_lets_the_context_with_the_shorter_period_preempt)
{
    begin_with(&policy_rm, MSEC);
    struct program *slow = gated(.priority = 50, .period_ns = 7 * MSEC);
    struct program *fast = gated(.period_ns = 5 * MSEC);

    assert_slice(slow, SHORTEST_SLICE_NS);
    assert_slice(fast, LONG_SLICE_NS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slice_is_short_below_a_rival_long_at_the_top_and_otherwise_the_default),
        cmocka_unit_test(preemption_can_be_turned_off_and_on),
        cmocka_unit_test(a_context_is_long_only_if_all_its_queues_are_on_top),
        cmocka_unit_test(jobs_change_no_slice),
        cmocka_unit_test(beside_overlap_the_slice_is_a_tenth_of_a_typical_job),
        cmocka_unit_test(below_many_waits_a_context_is_short_only_while_its_launches_are_long),
        cmocka_unit_test(pacing_is_tight_until_the_short_slice_has_been_read_back),
        cmocka_unit_test(a_cap_needs_loose_pacing_and_a_rival_in_the_context_tight),
        cmocka_unit_test(a_worker_with_short_launches_is_left_to_drain_and_a_program_is_not),
        cmocka_unit_test(only_a_higher_queue_of_the_same_worker_shortens_the_lead),
        cmocka_unit_test(a_long_launch_makes_a_worker_preemptible_for_longer_each_time),
        cmocka_unit_test(a_reservation_preempts_a_higher_priority_without_waiting),
        cmocka_unit_test(admission_allows_for_a_preemption_however_low_max_blocking_is),
        cmocka_unit_test(a_periodic_context_preloads_after_others_have_cleared_the_way),
        cmocka_unit_test(edf_lets_a_context_with_deadlines_preempt_one_without),
        cmocka_unit_test(rm_lets_the_context_with_the_shorter_period_preempt),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
