/* Time spent preempted counts neither as use nor towards a timeout. */
#include "tests/unit/arbiter/programs.h"

TEST(preempted_time_is_not_billed_however_the_reports_fall)
{
    begin();
    struct program *trainer = gated(.priority = -10), *server = gated(.priority = 50);
    struct arbiter_job *step = submit(trainer), *request;

    pass(3 * MSEC);
    run_one_job(server, 2 * MSEC);
    pass(5 * MSEC);
    report(step, 10 * MSEC, (struct usage){ 0 });
    assert_int_equal(trainer->queue.used_ns, 8 * MSEC);

    request = submit(server);
    run(step, 4 * MSEC);
    pass(4 * MSEC);
    finish(request);
    pass(MSEC);
    report(step, 5 * MSEC, (struct usage){ 0 });
    assert_int_equal(trainer->queue.used_ns, 9 * MSEC);
    assert_int_equal(server->queue.used_ns, 2 * MSEC);
}

TEST(time_after_a_drain_earns_no_discount)
{
    begin();
    struct program *trainer = gated(.priority = -10), *server = gated(.priority = 50);
    struct arbiter_job *step = submit(trainer), *request = submit(server);

    drain(step);
    run(request, 50 * MSEC);
    finish(request);
    run(step, 10 * MSEC);
    assert_int_equal(trainer->queue.used_ns, 10 * MSEC);
}

TEST(a_timeout_does_not_run_below_a_saturating_rival)
{
    begin();
    struct program *worker = gated(.priority = -10, .timeout_ns = SEC);
    struct arbiter_job *job = submit(worker),
                       *rival = submit(gated(.priority = 50, .overlap = true));

    pass(10 * SEC);
    assert_true(job->grant.go);
    assert_int_equal(world.overdue, 0);
    finish(rival);
    pass(SEC);
    assert_int_equal(world.overdue, 1);
}

TEST(a_held_kernel_times_out_by_its_share_of_the_slices)
{
    begin();
    struct arbiter_job *hung = submit(hosted(gated(.timeout_ns = SEC)));

    run(hung, 200 * MSEC);
    submit(gated(.priority = 0));
    run(hung, 10 * MSEC);
    assert_false(hung->grant.go);
    pass(SEC);
    assert_false(hung->overdue);
    pass(SEC);
    assert_true(hung->overdue);
}

TEST(a_preempted_kernel_times_out_only_once_it_has_had_the_time_to_run)
{
    begin();
    struct arbiter_job *job = submit(hosted(gated(.timeout_ns = SEC)));

    run(job, 100 * MSEC);
    submit(gated(.priority = 50));
    pass(600 * SEC);
    assert_false(job->overdue);
    pass(600 * SEC);
    assert_true(job->overdue);
}

TEST(a_report_of_an_earlier_drain_does_not_stop_a_timeout)
{
    begin();
    struct program *worker = hosted(gated(.timeout_ns = SEC));
    struct arbiter_job *hung = submit(worker);

    arbiter_pause(&worker->queue, true);
    settle();
    drain(hung);
    pass(2 * SEC);
    assert_false(hung->overdue);
    run(hung, MSEC);
    pass(SEC);
    assert_true(hung->overdue);
}

/* Starts a job whose queue has run launches of 1 ms, and then a higher job in the same worker. */
static struct arbiter_job *overtake_after(int64_t ns, struct arbiter_job **higher)
{
    struct program *worker = hosted(gated(.timeout_ns = SEC));
    struct arbiter_job *lower = submit(worker);

    add_second_queue(worker, 50);
    world.second_queue.own_context = false;
    world.second_queue.contract.timeout_ns = 2 * SEC;
    report(lower, MSEC, (struct usage){ .longest_ns = MSEC });
    pass(ns);
    *higher = submit_to(&world.second_queue);
    arbiter_started(*higher);
    return lower;
}

TEST(a_launch_that_a_hung_kernel_has_overtaken_is_not_blamed)
{
    begin();
    struct arbiter_job *hung, *starved = overtake_after(MSEC / 2, &hung);

    pass(2 * SEC);
    assert_true(hung->overdue);
    assert_false(starved->overdue);
}

TEST(a_launch_that_outlasts_the_job_that_overtook_it_is_blamed)
{
    begin();
    struct arbiter_job *healthy, *hung = overtake_after(MSEC / 2, &healthy);

    finish(healthy);
    submit_to(&world.second_queue);
    pass(SEC);
    assert_true(hung->overdue);
    assert_int_equal(world.overdue, 1);
}

TEST(where_contexts_share_cus_a_job_behind_another_workers_hung_kernel_is_not_blamed)
{
    begin();
    world.arbiter.settings.has_time_slices = false;
    world.arbiter.settings.contexts_overlap = world.arbiter.settings.contexts_block = true;
    struct arbiter_job *hung = submit(hosted(bare_lease(.timeout_ns = 2 * SEC))), *behind;

    run(hung, 100 * MSEC);
    behind = submit(hosted(bare_lease(.priority = 50, .timeout_ns = SEC)));
    run(behind, MSEC);
    pass(2 * SEC);
    assert_true(hung->overdue);
    assert_false(behind->overdue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(preempted_time_is_not_billed_however_the_reports_fall),
        cmocka_unit_test(time_after_a_drain_earns_no_discount),
        cmocka_unit_test(a_timeout_does_not_run_below_a_saturating_rival),
        cmocka_unit_test(a_held_kernel_times_out_by_its_share_of_the_slices),
        cmocka_unit_test(a_preempted_kernel_times_out_only_once_it_has_had_the_time_to_run),
        cmocka_unit_test(a_report_of_an_earlier_drain_does_not_stop_a_timeout),
        cmocka_unit_test(a_launch_that_a_hung_kernel_has_overtaken_is_not_blamed),
        cmocka_unit_test(a_launch_that_outlasts_the_job_that_overtook_it_is_blamed),
        cmocka_unit_test(
            where_contexts_share_cus_a_job_behind_another_workers_hung_kernel_is_not_blamed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
