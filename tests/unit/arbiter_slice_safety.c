/* The cases in which a context must not have the short time slice, or must wait for it. */
#include "tests/unit/arbiter/programs.h"

TEST(no_context_is_short_beside_a_busy_bare_lease_that_is_no_higher)
{
    begin();
    struct program *lowest = gated(.priority = -20), *middle = gated(.priority = 0);
    struct program *lease = bare_lease(.priority = -10);

    gated(.priority = 50);
    assert_slice(middle, SHORTEST_SLICE_NS);
    run_one_job(lease, MSEC);
    assert_slice(middle, 0);
    assert_int_equal(middle->context.cause, SLICE_BESIDE_UNSETTABLE);
    assert_slice(lowest, SHORTEST_SLICE_NS);

    pass(SEC - 1);
    assert_slice(middle, 0);
    pass(1);
    assert_slice(middle, SHORTEST_SLICE_NS);
}

static void survey(bool present, unsigned percent, int seconds)
{
    while (seconds--) {
        arbiter_note_unmanaged(&world.arbiter, present, percent);
        pass(SEC);
    }
}

TEST(an_unmanaged_process_shortens_the_long_slice_and_a_busy_one_ends_the_short)
{
    begin();
    struct program *trainer = gated(.priority = -10), *server = gated(.priority = 50);
    struct arbiter_job *step = submit(trainer);

    survey(true, 20, 20);
    survey(true, 60, 1);
    assert_slice(server, SHARED_LONG_SLICE_NS);
    assert_slice(trainer, SHORTEST_SLICE_NS);

    survey(true, 0, 10);
    survey(true, 70, 2);
    assert_slice(trainer, 0);
    assert_int_equal(step->grant.allowance_ns, NEVER);
    survey(true, 20, 20);
    assert_slice(trainer, 0);

    survey(false, 0, 1);
    assert_slice(trainer, SHORTEST_SLICE_NS);
    assert_slice(server, LONG_SLICE_NS);
}

TEST(the_short_slice_passes_on_only_after_its_holder_has_drained)
{
    begin();
    struct program *low = gated(.priority = -10), *middle = gated(.priority = 0);
    struct program *high = gated(.priority = 50);

    run_one_job(middle, 70 * MSEC);
    struct arbiter_job *low_job = submit(low);
    assert_slice(low, SHORTEST_SLICE_NS);
    assert_slice(middle, SHORTEST_SLICE_NS);
    assert_int_equal(low_job->grant.allowance_ns, LOOSE_ALLOWANCE_NS);
    assert_false(arbiter_pregrant(&middle->queue, world.now).go);
    assert_true(arbiter_pregrant(&high->queue, world.now).go);

    struct arbiter_job *middle_job = submit(middle);
    pass(3 * HANDOVER_TIMEOUT_NS);
    assert_false(low_job->grant.go || middle_job->grant.go);
    run_one_job(high, MSEC);
    assert_false(middle_job->grant.go);
    drain(low_job);
    assert_true(middle_job->grant.go);
}

TEST(a_short_context_starts_unasked_only_if_it_is_the_only_one)
{
    begin();
    struct program *first = gated(.priority = 0), *second = gated(.priority = 0);

    gated(.priority = 50);
    run_one_job(first, MSEC);
    assert_false(arbiter_pregrant(&first->queue, world.now).go);
    assert_false(arbiter_pregrant(&second->queue, world.now).go);
    close_program(second);
    assert_true(arbiter_pregrant(&first->queue, world.now).go);
}

TEST(a_running_context_is_shortened_only_once_the_short_one_has_drained)
{
    begin();
    struct program *low = gated(.priority = -10), *middle = gated(.priority = 0);
    struct arbiter_job *low_job = submit(low), *middle_job = submit(middle);

    run(middle_job, 200 * MSEC);
    gated(.priority = 50);
    assert_false(middle_job->grant.go);
    assert_slice(middle, LONG_SLICE_NS);
    drain(low_job);
    assert_slice(middle, SHORTEST_SLICE_NS);
    assert_true(middle_job->grant.go);
}

TEST(short_jobs_in_the_middle_do_not_wait_long_for_a_lower_launch)
{
    begin();
    struct program *low = gated(.priority = -10), *middle = gated(.priority = 0);

    gated(.priority = 50);
    run_one_job(middle, MSEC);
    struct arbiter_job *low_job = submit(low), *middle_job = submit(middle);
    run(low_job, 4 * MSEC);
    assert_false(middle_job->grant.go);
    run(low_job, MSEC);
    assert_slice(middle, 0);
    assert_int_equal(middle->context.cause, SLICE_MIDDLE);
    assert_slice(low, SHORTEST_SLICE_NS);
    assert_true(middle_job->grant.go);

    finish(middle_job);
    pass(10 * SEC);
    assert_slice(middle, SHORTEST_SLICE_NS);
}

TEST(work_that_never_drains_costs_the_short_slices_and_starves_nobody)
{
    begin();
    struct program *stuck = gated(.priority = 0), *peer = gated(.priority = 0);

    gated(.priority = 50);
    struct arbiter_job *endless = submit(stuck), *waiting = submit(peer);
    while (endless->grant.go)
        run(endless, MSEC);
    pass(900 * MSEC);
    assert_false(waiting->grant.go);
    pass(200 * MSEC);
    assert_slice(stuck, 0);
    assert_slice(peer, 0);
    assert_true(waiting->grant.go);
}

TEST(a_stopped_program_costs_nobody_the_short_slice)
{
    begin();
    struct program *stopped = gated(.priority = 0), *peer = gated(.priority = 0);

    gated(.priority = 50);
    submit(stopped);
    arbiter_suspend(&stopped->queue, true);
    struct arbiter_job *job = submit(peer);
    pass(5 * SEC);
    assert_true(job->grant.go);
    assert_slice(peer, SHORTEST_SLICE_NS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_context_is_short_beside_a_busy_bare_lease_that_is_no_higher),
        cmocka_unit_test(
            an_unmanaged_process_shortens_the_long_slice_and_a_busy_one_ends_the_short),
        cmocka_unit_test(the_short_slice_passes_on_only_after_its_holder_has_drained),
        cmocka_unit_test(a_short_context_starts_unasked_only_if_it_is_the_only_one),
        cmocka_unit_test(a_running_context_is_shortened_only_once_the_short_one_has_drained),
        cmocka_unit_test(short_jobs_in_the_middle_do_not_wait_long_for_a_lower_launch),
        cmocka_unit_test(work_that_never_drains_costs_the_short_slices_and_starves_nobody),
        cmocka_unit_test(a_stopped_program_costs_nobody_the_short_slice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
