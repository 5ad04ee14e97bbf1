/* Which time slice each context gets, how its work is then paced, and what it is billed. */
#include "core/arbiter/arbiter.h"
#include "tests/test.h"

/* A context with one queue, whose runner applies each slice at once unless it is told to lag. */
struct program {
    struct arbiter_context context;
    struct arbiter_queue queue;
    bool lags;
};

static struct {
    struct arbiter arbiter;
    struct arbiter_tenant tenant;
    struct program programs[4];
    struct arbiter_queue second_queue;
    struct arbiter_job jobs[64];
    size_t program_count, job_count;
    int64_t now;
    unsigned overdue;
} world;

#define gated(...) add_program(true, (struct contract){ __VA_ARGS__ })
#define bare_lease(...) add_program(false, (struct contract){ __VA_ARGS__ })
#define assert_slice(program, ns) assert_int_equal((program)->context.applied_slice_ns, ns)

static bool apply_slices(void)
{
    struct arbiter_context *context;
    bool any = false;

    for (; (context = arbiter_next_reconfigured(&world.arbiter)); any = true)
        if (!container_of(context, struct program, context)->lags)
            arbiter_slice_applied(context, true, context->wanted.slice_ns);
    return any;
}

static void settle(void)
{
    enum action action;

    do {
        while (arbiter_next(&world.arbiter, world.now, &action))
            world.overdue += action == ACTION_OVERDUE;
    } while (apply_slices());
}

static void pass(int64_t ns)
{
    const int64_t until = world.now + ns;

    for (settle(); world.now < until; settle())
        world.now = MIN(world.arbiter.wake_ns, until);
}

static void begin_with(const struct policy *policy, int64_t max_blocking_ns)
{
    memset(&world, 0, sizeof(world));
    world.now = SEC;
    arbiter_init(&world.arbiter, &(struct arbiter_settings){ .policy = policy,
                                                             .cus = { 8, 1 },
                                                             .priority_levels = 3,
                                                             .has_time_slices = true,
                                                             .max_blocking_ns = max_blocking_ns });
    arbiter_init_tenant(&world.tenant);
    arbiter_allow_preemption(&world.arbiter, true);
    arbiter_note_unmanaged(&world.arbiter, false, 0);
}

static void begin(void)
{
    begin_with(&policy_arbiter, MSEC);
}

static int open_in(struct program *program, struct arbiter_queue *queue, struct contract contract,
                   struct reason *why)
{
    int r;

    *queue = (struct arbiter_queue){ .id = (uintptr_t)queue,
                                     .context = &program->context,
                                     .name = "q",
                                     .tenant = &world.tenant,
                                     .own_context = true };
    r = arbiter_open_queue(&world.arbiter, queue, &contract, why);
    settle();
    return r;
}

static struct program *add_program(bool settable, struct contract contract)
{
    struct program *program = &world.programs[world.program_count++];
    struct reason why;

    arbiter_add_context(&world.arbiter, &program->context);
    arbiter_slice_applied(&program->context, settable, 0);
    assert_int_equal(open_in(program, &program->queue, contract, &why), 0);
    return program;
}

static struct program *hosted(struct program *program)
{
    program->queue.own_context = false;
    return program;
}

static void add_second_queue(struct program *program, int32_t priority)
{
    struct reason why;

    assert_int_equal(
        open_in(program, &world.second_queue, (struct contract){ .priority = priority }, &why), 0);
}

static void close_program(struct program *program)
{
    arbiter_close_queue(&program->queue);
    settle();
}

static struct arbiter_job *submit_to(struct arbiter_queue *queue)
{
    struct arbiter_job *job = &world.jobs[world.job_count++];

    *job = (struct arbiter_job){
        .id = world.job_count, .queue = queue, .release_ns = world.now, .deadline_ns = NEVER
    };
    arbiter_release(job, world.now);
    settle();
    return job;
}

static struct arbiter_job *submit(struct program *program)
{
    return submit_to(&program->queue);
}

/* Reports, as the job's runner, that the job has had work in flight for the last `ns`. */
static void report(struct arbiter_job *job, int64_t ns, struct usage usage)
{
    usage.began_ns = world.now - ns;
    usage.until_ns = world.now;
    usage.used_ns = ns;
    arbiter_started(job);
    arbiter_used(job, &usage);
    settle();
}

static void run(struct arbiter_job *job, int64_t ns)
{
    pass(ns);
    report(job, ns, (struct usage){ 0 });
}

static void drain(struct arbiter_job *job)
{
    report(job, 0, (struct usage){ .drained = true });
}

static void finish(struct arbiter_job *job)
{
    arbiter_finish(job, OUTCOME_OK);
    settle();
}

static void run_one_job(struct program *program, int64_t ns)
{
    struct arbiter_job *job = submit(program);

    assert_true(job->grant.go);
    run(job, ns);
    finish(job);
}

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

/* Safety */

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

/* Billing */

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
        cmocka_unit_test(no_context_is_short_beside_a_busy_bare_lease_that_is_no_higher),
        cmocka_unit_test(
            an_unmanaged_process_shortens_the_long_slice_and_a_busy_one_ends_the_short),
        cmocka_unit_test(the_short_slice_passes_on_only_after_its_holder_has_drained),
        cmocka_unit_test(a_short_context_starts_unasked_only_if_it_is_the_only_one),
        cmocka_unit_test(a_running_context_is_shortened_only_once_the_short_one_has_drained),
        cmocka_unit_test(short_jobs_in_the_middle_do_not_wait_long_for_a_lower_launch),
        cmocka_unit_test(work_that_never_drains_costs_the_short_slices_and_starves_nobody),
        cmocka_unit_test(a_stopped_program_costs_nobody_the_short_slice),
        cmocka_unit_test(pacing_is_tight_until_the_short_slice_has_been_read_back),
        cmocka_unit_test(a_cap_needs_loose_pacing_and_a_rival_in_the_context_tight),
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
        cmocka_unit_test(a_worker_with_short_launches_is_left_to_drain_and_a_program_is_not),
        cmocka_unit_test(a_long_launch_makes_a_worker_preemptible_for_longer_each_time),
        cmocka_unit_test(a_reservation_preempts_a_higher_priority_without_waiting),
        cmocka_unit_test(admission_allows_for_a_preemption_however_low_max_blocking_is),
        cmocka_unit_test(a_periodic_context_preloads_after_others_have_cleared_the_way),
        cmocka_unit_test(edf_lets_a_context_with_deadlines_preempt_one_without),
        cmocka_unit_test(rm_lets_the_context_with_the_shorter_period_preempt),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
