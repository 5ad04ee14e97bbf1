/*
 * An erratic daemon that uses every term and every event, with runners whose reports are late and
 * odd. It predicts nothing, and checks only what must hold whatever happens.
 */
#include "core/arbiter/arbiter.h"
#include "tests/property.h"

enum {
    CUS = 8,
    TENANTS = 3,
    QUEUES = 10,
    JOBS = 32,
};

struct job {
    struct arbiter_job scheduled;
    struct arbiter_edge edge;
    bool go, owes_drain; /* as its runner last heard */
};

/*
 * Removed queues and ended jobs are freed, so that a sanitizer catches any later use of them, such
 * as a second ACTION_END.
 */
static struct world {
    struct arbiter arbiter;
    struct arbiter_tenant tenants[TENANTS];
    struct arbiter_group groups[TENANTS];
    struct arbiter_context contexts[4];
    struct arbiter_queue *queues[QUEUES];
    struct job *jobs[JOBS];
    uint64_t last_id;
    size_t unended;
    int64_t now;
} world;

static struct arbiter_queue *any_open_queue(void)
{
    struct arbiter_queue *queue = world.queues[below(QUEUES)];

    return queue && !queue->closed ? queue : NULL;
}

static struct job *any_job(void)
{
    size_t first = below(JOBS);

    for (size_t i = 0; i < JOBS; i++)
        if (world.jobs[(first + i) % JOBS])
            return world.jobs[(first + i) % JOBS];
    return NULL;
}

static bool is_with_runner(const struct job *job)
{
    return job && job->scheduled.handed && !job->scheduled.outcome;
}

static struct contract any_contract(void)
{
    struct contract contract = {
        .priority = (int32_t)between(-1, 1),
        .deadline_ns = one_in(3) ? any_magnitude(26) : 0,
        .period_ns = one_in(2) ? any_magnitude(8) * 200 * USEC : 0,
        .weight = one_in(2) ? (uint32_t)any_magnitude(14) : 0,
        .cap = one_in(4) ? (uint32_t)between(1, 101) : 0,
        .cu_count = one_in(3) ? (uint32_t)between(1, 4) : 0,
        .has_mask = one_in(4),
        .mask.words = { (uint64_t)between(1, (1 << CUS) - 1) },
        .overlap = one_in(6),
        .skip_late = one_in(4),
        .out_of_order = one_in(4),
    };

    contract.budget_ns = one_in(2) ? contract.period_ns / between(2, 50) : 0;
    contract.exclusive = (contract.cu_count || contract.has_mask) && one_in(2);
    return contract;
}

/* What clients and operators do */

static void open_queue(void)
{
    struct arbiter_queue **slot = &world.queues[below(QUEUES)];
    struct contract contract = any_contract();
    size_t tenant = below(TENANTS);
    static struct world before;
    struct reason why;

    if (*slot)
        return;
    *slot = malloc(sizeof(**slot));
    assert_non_null(*slot);
    **slot = (struct arbiter_queue){
        .id = ++world.last_id,
        .context = &world.contexts[below(ARRAY_SIZE(world.contexts))],
        .name = "q",
        .tenant = &world.tenants[tenant],
        .group = world.groups[tenant].arbiter && !one_in(4) ? &world.groups[tenant] : NULL,
    };
    memcpy(&before, &world, sizeof(world));
    if (arbiter_open_queue(&world.arbiter, *slot, &contract, &why) < 0) {
        assert_memory_equal(&before, &world, sizeof(world));
        free(*slot);
        *slot = NULL;
    } else if ((*slot)->group && one_in(4)) {
        arbiter_keep_cus(*slot);
    }
}

static void change_group(void)
{
    size_t tenant = below(TENANTS);
    struct arbiter_group *group = &world.groups[tenant];
    const struct contract contract = any_contract();
    struct reason why;

    group->name = "g";
    if (!group->arbiter)
        arbiter_open_group(&world.arbiter, group, &world.tenants[tenant], &contract, &why);
    else if (list_empty(&group->queues) && one_in(4))
        arbiter_close_group(group);
    else
        arbiter_amend_group(group, &contract, &why);
}

/*
 * A refused amendment may cause a new decision, but must change nothing that decisions depend on.
 */
static void expect_unchanged(const struct arbiter_queue *queue, const struct arbiter_queue *was,
                             const struct arbiter *arbiter_was)
{
    const struct arbiter *arbiter = &world.arbiter;
    bool reserves = arbiter->settings.policy->reserves_time;

    assert_memory_equal(&queue->contract, &was->contract, sizeof(was->contract));
    assert_int_equal(queue->own_reservation.begun, was->own_reservation.begun);
    assert_int_equal(queue->own_reservation.began_ns, was->own_reservation.began_ns);
    assert_int_equal(queue->own_reservation.used_ns, was->own_reservation.used_ns);
    assert_int_equal(queue->expected.release_ns, was->expected.release_ns);
    assert_true(cu_set_equal(&queue->cus, &was->cus));
    assert_true(cu_set_equal(&arbiter->partitioned, &arbiter_was->partitioned));
    assert_memory_equal(&arbiter->cu_demand, &arbiter_was->cu_demand, sizeof(arbiter->cu_demand));
    assert_memory_equal(arbiter->queues_at, arbiter_was->queues_at, sizeof(arbiter->queues_at));
    assert_int_equal(list_linked(&queue->in_reservations),
                     reserves && queue->reservation->terms->budget_ns > 0);
    assert_int_equal(list_linked(&queue->own_reservation.in_admitted),
                     reserves && queue->contract.budget_ns > 0);
    assert_int_equal(list_linked(&queue->in_periodic), reserves && queue->contract.period_ns > 0);
}

static void amend(void)
{
    struct arbiter_queue *queue = any_open_queue(), was;
    struct contract contract = any_contract();
    struct arbiter arbiter_was = world.arbiter;
    struct reason why;

    if (!queue)
        return;
    memcpy(&was, queue, sizeof(was));
    contract.out_of_order = queue->contract.out_of_order;
    if (one_in(4)) /* what was admitted stays admissible */
        assert_int_equal(arbiter_amend_queue(queue, &was.contract, &why), 0);
    else if (arbiter_amend_queue(queue, &contract, &why) < 0)
        expect_unchanged(queue, &was, &arbiter_was);
}

static void pause_or_resume(void)
{
    struct arbiter_queue *queue = any_open_queue();

    if (queue)
        (one_in(2) ? arbiter_pause : arbiter_suspend)(queue, one_in(3));
}

static void remove_if_done(struct arbiter_queue *queue)
{
    for (size_t i = 0; i < JOBS; i++)
        if (world.jobs[i] && world.jobs[i]->scheduled.queue == queue)
            return;
    if (!queue->closed)
        return;
    for (size_t i = 0; i < QUEUES; i++)
        if (world.queues[i] == queue)
            world.queues[i] = NULL;
    arbiter_remove_queue(queue);
    free(queue);
}

static void close_queue(struct arbiter_queue *queue)
{
    if (queue) {
        arbiter_close_queue(queue);
        remove_if_done(queue);
    }
}

static void close_any_queue(void)
{
    close_queue(any_open_queue());
}

static void submit(void)
{
    struct arbiter_queue *queue = any_open_queue();
    struct job **slot = &world.jobs[below(JOBS)], *before = one_in(5) ? any_job() : NULL, *job;

    if (!queue || *slot)
        return;
    job = *slot = calloc(1, sizeof(*job));
    assert_non_null(job);
    job->edge.prerequisite = before ? &before->scheduled : NULL;
    job->scheduled = (struct arbiter_job){
        .id = ++world.last_id,
        .queue = queue,
        .release_ns = world.now,
        .deadline_ns =
            queue->contract.deadline_ns ? world.now + queue->contract.deadline_ns : NEVER,
        .has_priority = one_in(6),
        .priority = (int32_t)between(-2, 2),
        .has_cus = one_in(6),
        .cus.words = { (uint64_t)between(1, (1 << CUS) - 1) },
        .after = &job->edge,
        .after_count = before != NULL,
    };
    world.unended++;
    arbiter_release(&job->scheduled, world.now);
}

static void note_unmanaged(void)
{
    arbiter_note_unmanaged(&world.arbiter, !one_in(3), (unsigned)below(80));
}

static void cancel(void)
{
    struct job *job = any_job();

    if (job)
        arbiter_cancel(&job->scheduled);
}

/* What runners do */

static void report(struct job *job, bool drained)
{
    int64_t used = one_in(5) ? 0 : any_magnitude(24);

    arbiter_started(&job->scheduled);
    arbiter_used(&job->scheduled, &(struct usage){
                                      .began_ns = world.now - used,
                                      .until_ns = world.now,
                                      .used_ns = used,
                                      .drained = drained,
                                      .wanted_ns = one_in(8) ? any_magnitude(22) : 0,
                                  });
    job->owes_drain &= !drained;
}

static void use(void)
{
    struct job *job = any_job();

    if (is_with_runner(job))
        report(job, job->owes_drain && one_in(2));
}

static void finish(struct job *job, enum outcome outcome)
{
    report(job, true);
    job->go = false;
    arbiter_finish(&job->scheduled, outcome);
}

static void end(void)
{
    struct job *job = any_job();

    if (is_with_runner(job))
        finish(job, one_in(8) ? OUTCOME_FAILED : OUTCOME_OK);
}

/* A runner reads its slice back at some later time, and now and then loses the means to set it. */
static void apply_slice(void)
{
    struct arbiter_context *context = &world.contexts[below(ARRAY_SIZE(world.contexts))];

    if (!world.arbiter.settings.contexts_overlap)
        arbiter_slice_applied(context, !one_in(20), context->wanted.slice_ns);
}

/* What must hold */

static void check_slices(void)
{
    const struct arbiter_context *granted = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(world.contexts); i++) {
        const struct context_settings *wanted = &world.contexts[i].wanted;

        assert_true(wanted->slice_ns == 0 || wanted->slice_ns >= SHORTEST_SLICE_NS);
        assert_true(world.contexts[i].settable || !(wanted->slice_ns || wanted->preload_ns));
    }
    for (size_t i = 0; i < JOBS; i++) {
        const struct job *job = world.jobs[i];

        if (!job || !job->go || !slice_is_short(job->scheduled.queue->context->applied_slice_ns))
            continue;
        assert_true(!granted || granted == job->scheduled.queue->context);
        granted = job->scheduled.queue->context;
    }
}

/* Returns the group if it has kept this queue's partition, and otherwise the queue. */
static const void *partition_owner(const struct arbiter_queue *queue)
{
    const struct arbiter_group *group = queue->group;

    if (group && group->exclusive && cu_set_equal(&group->cus, &queue->cus))
        return group;
    return queue;
}

static void add_partition(struct cu_set *all, const struct cu_set *cus, const void *owner)
{
    assert_false(cu_set_intersects(all, cus));
    cu_set_join(all, cus);
    for (size_t i = 0; i < JOBS; i++) {
        const struct job *job = world.jobs[i];

        if (job && job->go && partition_owner(job->scheduled.queue) != owner)
            assert_false(cu_set_intersects(&job->scheduled.grant.cus, cus));
    }
}

static void check_partitions(void)
{
    struct cu_set all = { 0 };

    for (size_t i = 0; i < TENANTS; i++)
        if (world.groups[i].exclusive)
            add_partition(&all, &world.groups[i].cus, &world.groups[i]);
    for (size_t i = 0; i < QUEUES; i++) {
        const struct arbiter_queue *queue = world.queues[i];

        if (queue && !queue->closed && queue->contract.exclusive && partition_owner(queue) == queue)
            add_partition(&all, &queue->cus, queue);
    }
    assert_true(cu_set_equal(&all, &world.arbiter.partitioned));
    assert_true(cu_set_count(&all) < CUS);
}

static bool allows_beside_it(const struct arbiter_job *a, const struct arbiter_job *b)
{
    return a->queue->contract.overlap && a->grant.rank.priority > b->grant.rank.priority;
}

static void check_granted(const struct arbiter_job *job)
{
    assert_int_equal(arbiter_stop(job->queue, world.now), STOP_NONE);
    assert_true(cu_set_count(&job->grant.cus) > 0);
    assert_true(job->grant.report_ns > 0 && job->grant.budget_ns > 0);
    for (size_t i = 0; i < JOBS; i++) {
        const struct arbiter_job *other = world.jobs[i] ? &world.jobs[i]->scheduled : NULL;

        if (!other || !other->grant.go || other->queue == job->queue ||
            allows_beside_it(job, other) || allows_beside_it(other, job))
            continue;
        assert_false(cu_set_intersects(&job->grant.cus, &other->grant.cus));
        assert_true(world.arbiter.settings.contexts_overlap ||
                    job->queue->context == other->queue->context);
    }
}

static void check_at_rest(void)
{
    bool wanted = false, busy = false;

    assert_true(world.arbiter.wake_ns > world.now);
    check_partitions();
    check_slices();
    for (size_t i = 0; i < JOBS; i++) {
        const struct job *job = world.jobs[i];

        if (!job)
            continue;
        assert_int_equal(job->go, job->scheduled.grant.go);
        if (job->go)
            check_granted(&job->scheduled);
        busy |= job->go || job->owes_drain;
        wanted |= job->scheduled.queue->ready.root &&
                  arbiter_stop(job->scheduled.queue, world.now) == STOP_NONE;
    }
    assert_true(busy || !wanted);
}

/* What the daemon does */

static void forget(struct job *job)
{
    struct arbiter_queue *queue = job->scheduled.queue;

    assert_int_not_equal(job->scheduled.outcome, OUTCOME_NONE);
    for (size_t i = 0; i < JOBS; i++)
        if (world.jobs[i] == job)
            world.jobs[i] = NULL;
    free(job);
    world.unended--;
    remove_if_done(queue);
}

static void dispatch(void)
{
    struct arbiter_job *scheduled;
    enum action action;

    while ((scheduled = arbiter_next(&world.arbiter, world.now, &action))) {
        struct job *job = container_of(scheduled, struct job, scheduled);

        if (action == ACTION_END) {
            forget(job);
        } else if (action == ACTION_GRANT) {
            job->go = scheduled->grant.go;
            job->owes_drain = !job->go;
        }
    }
    check_at_rest();
}

static void do_anything(void)
{
    static void (*const common[])(void) = { dispatch, dispatch, submit, submit,
                                            use,      use,      end,    apply_slice };
    static void (*const rare[])(void) = { open_queue, open_queue,   amend,
                                          amend,      change_group, pause_or_resume };
    static void (*const rarest[])(void) = { cancel, close_any_queue, note_unmanaged };

    if (one_in(8))
        world.now += any_magnitude(24);
    else if (one_in(30))
        rarest[below(ARRAY_SIZE(rarest))]();
    else if (one_in(4))
        rare[below(ARRAY_SIZE(rare))]();
    else
        common[below(ARRAY_SIZE(common))]();
}

/* Only granted jobs advance, and time passes only when the arbiter asks for it. */
static void run_everything_to_its_end(void)
{
    for (size_t i = 0; i < QUEUES; i++) {
        if (world.queues[i]) {
            arbiter_pause(world.queues[i], false);
            arbiter_suspend(world.queues[i], false);
        }
    }
    for (int round = 0; dispatch(), world.unended; round++) {
        struct job *running = NULL;

        assert_true(round < 100 * JOBS);
        for (size_t i = 0; i < JOBS; i++)
            if (world.jobs[i] && world.jobs[i]->go)
                running = world.jobs[i];
        if (running) {
            finish(running, OUTCOME_OK);
        } else {
            assert_int_not_equal(world.arbiter.wake_ns, NEVER);
            world.now = world.arbiter.wake_ns;
            apply_slice();
        }
    }
}

static void play(const struct policy *policy)
{
    memset(&world, 0, sizeof(world));
    world.now = SEC;
    arbiter_init(&world.arbiter, &(struct arbiter_settings){
                                     .policy = policy,
                                     .cus = { CUS, 1 },
                                     .priority_levels = (unsigned)between(1, 4),
                                     .contexts_overlap = one_in(2),
                                     .max_blocking_ns = MSEC,
                                 });
    arbiter_allow_preemption(&world.arbiter, !one_in(4));
    for (size_t i = 0; i < ARRAY_SIZE(world.contexts); i++)
        arbiter_add_context(&world.arbiter, &world.contexts[i]);
    for (size_t i = 0; i < TENANTS; i++) {
        world.tenants[i].weight = (uint32_t)any_magnitude(13);
        world.tenants[i].cap = one_in(3) ? (uint32_t)between(1, 100) : 0;
        arbiter_init_tenant(&world.tenants[i]);
    }
    for (int i = 0; i < 1000; i++)
        do_anything();
    run_everything_to_its_end();

    for (size_t i = 0; i < QUEUES; i++)
        close_queue(world.queues[i]);
    dispatch();
    for (int expiries = 0; world.arbiter.wake_ns != NEVER; dispatch()) {
        assert_true(++expiries <= 3 * (int)ARRAY_SIZE(world.contexts));
        world.now = world.arbiter.wake_ns;
    }
    for (size_t i = 0; i < TENANTS; i++)
        if (world.groups[i].arbiter)
            arbiter_close_group(&world.groups[i]);
    assert_true(list_empty(&world.arbiter.reservations) && list_empty(&world.arbiter.periodic));
    assert_true(list_empty(&world.arbiter.admitted) && !cu_set_count(&world.arbiter.partitioned));
}

PROPERTY(any_terms_and_events_keep_the_rules, 400)
{
    for (const struct policy *const *policy = policy_table; *policy; policy++)
        if (policy_enforces_ranks(*policy))
            play(*policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        property_test(any_terms_and_events_keep_the_rules),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
