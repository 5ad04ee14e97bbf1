/* Long queues under a limit on work: each instant does little, and the result is still right. */
#include "core/arbiter/arbiter.h"
#include "tests/property.h"

enum {
    WORK_LIMIT = 64,
    ENDINGS_PER_INSTANT_MAX = 20,
    QUEUES = 3, /* the last is out of order, and on the second device */
    JOBS = 600,
};

static struct world {
    struct arbiter arbiters[2];
    struct arbiter_tenant tenants[2];
    struct arbiter_context contexts[2];
    struct arbiter_queue queues[QUEUES];
    struct arbiter_job jobs[JOBS];
    struct arbiter_edge edges[JOBS];
    bool ended[JOBS];
    size_t released;
    int64_t now;
} world;

static void begin(unsigned work_limit, struct contract contract)
{
    const struct arbiter_settings settings = { .cus = { 1, 1 },
                                               .priority_levels = 1,
                                               .work_limit = work_limit };
    struct reason why;

    memset(&world, 0, sizeof(world));
    world.now = SEC;
    for (size_t i = 0; i < ARRAY_SIZE(world.arbiters); i++) {
        arbiter_init(&world.arbiters[i], &settings);
        arbiter_init_tenant(&world.tenants[i]);
        arbiter_add_context(&world.arbiters[i], &world.contexts[i]);
    }
    for (size_t i = 0; i < QUEUES; i++) {
        size_t device = contract.out_of_order = i == QUEUES - 1;

        world.queues[i] = (struct arbiter_queue){ .id = 1 + i,
                                                  .context = &world.contexts[device],
                                                  .tenant = &world.tenants[device] };
        assert_int_equal(
            arbiter_open_queue(&world.arbiters[device], &world.queues[i], &contract, &why), 0);
    }
}

static struct arbiter_job *release(size_t queue, int64_t deadline_ns, struct arbiter_job *after)
{
    size_t index = world.released++;

    world.edges[index].prerequisite = after;
    world.jobs[index] = (struct arbiter_job){
        .id = 1 + index,
        .queue = &world.queues[queue],
        .deadline_ns = deadline_ns,
        .after = &world.edges[index],
        .after_count = after != NULL,
    };
    arbiter_release(&world.jobs[index], world.now);
    return &world.jobs[index];
}

/* Takes the actions of the next instant, as runners that obey recalls. Returns how many jobs end.
 */
static size_t pass_instant(void)
{
    struct arbiter_job *job;
    enum action action;
    size_t endings = 0;

    world.now++;
    while ((job = arbiter_next(&world.arbiters[0], world.now, &action)) ||
           (job = arbiter_next(&world.arbiters[1], world.now, &action))) {
        if (action == ACTION_RECALL)
            arbiter_finish(job, job->recall);
        if (action == ACTION_END) {
            assert_false(world.ended[job - world.jobs]);
            world.ended[job - world.jobs] = true;
            endings++;
        }
    }
    return endings;
}

static bool is_settled(void)
{
    return MIN(world.arbiters[0].wake_ns, world.arbiters[1].wake_ns) > world.now;
}

/* Another queue's job must be granted in the first instant, while most jobs have yet to end. */
static void check_gradual_ending(enum outcome outcome)
{
    size_t count = world.released;
    struct arbiter_job *urgent = release(1, 1, NULL);

    arbiter_started(urgent);
    assert_in_range(pass_instant(), 1, ENDINGS_PER_INSTANT_MAX);
    assert_true(urgent->grant.go);
    while (!is_settled())
        assert_in_range(pass_instant(), 0, ENDINGS_PER_INSTANT_MAX);
    for (size_t i = 0; i < count; i++) {
        assert_true(world.ended[i]);
        assert_int_equal(world.jobs[i].outcome, outcome);
    }
}

TEST(a_closed_queue_ends_its_jobs_gradually_and_starts_none)
{
    begin(WORK_LIMIT, (struct contract){ 0 });
    while (world.released < JOBS - 1)
        release(0, NEVER, NULL);
    arbiter_close_queue(&world.queues[0]);
    check_gradual_ending(OUTCOME_CANCELLED);
    for (size_t i = 0; i < JOBS - 1; i++)
        assert_false(world.jobs[i].handed);
}

TEST(a_job_released_after_a_cancel_of_its_queue_is_spared)
{
    struct arbiter_job *later;

    begin(WORK_LIMIT, (struct contract){ 0 });
    while (world.released < JOBS - 1)
        release(0, NEVER, NULL);
    assert_int_equal(arbiter_cancel_all(&world.queues[0]), JOBS - 1);
    later = release(0, NEVER, NULL);
    do
        pass_instant();
    while (!is_settled());
    assert_true(world.ended[JOBS - 2] && later->grant.go);
}

TEST(a_failure_reaches_a_chain_and_a_crowd_of_dependants_gradually)
{
    for (int chain = 0; chain <= 1; chain++) {
        begin(WORK_LIMIT, (struct contract){ 0 });
        release(0, NEVER, NULL);
        while (world.released < JOBS - 1)
            release(0, NEVER, &world.jobs[chain ? world.released - 1 : 0]);
        arbiter_finish(&world.jobs[0], OUTCOME_FAILED);
        check_gradual_ending(OUTCOME_FAILED);
    }
}

TEST(jobs_that_expire_together_are_skipped_gradually)
{
    begin(WORK_LIMIT, (struct contract){ .skip_late = true, .deadline_ns = SEC });
    arbiter_pause(&world.queues[0], true);
    while (world.released < JOBS - 1)
        release(0, world.now, NULL);
    check_gradual_ending(OUTCOME_SKIPPED);
}

static void keep_better(struct rank *rank, struct rank other)
{
    if (rank_compare(other, *rank) < 0)
        *rank = other;
}

/* Works every rank out from its definition, and checks those of the jobs that may be granted. */
static void check_ranks(void)
{
    static const struct rank worst = { .priority = PRIORITY_MIN, .deadline_ns = NEVER };
    struct rank ranks[JOBS], behind[QUEUES] = { worst, worst, worst };
    size_t ahead[QUEUES] = { 0 };

    for (size_t i = 0; i < world.released; i++)
        ranks[i] = (struct rank){ .priority = world.jobs[i].queue->contract.priority,
                                  .deadline_ns = world.jobs[i].deadline_ns };
    for (size_t i = world.released; i-- > 0;) {
        const struct arbiter_queue *queue = world.jobs[i].queue;

        if (world.ended[i])
            continue;
        if (!queue->contract.out_of_order)
            keep_better(&ranks[i], behind[queue - world.queues]);
        behind[queue - world.queues] = ranks[i];
        if (world.edges[i].prerequisite)
            keep_better(&ranks[world.edges[i].prerequisite - world.jobs], ranks[i]);
    }
    for (size_t i = 0; i < world.released; i++) {
        const struct arbiter_queue *queue = world.jobs[i].queue;

        if (!world.ended[i] &&
            (queue->contract.out_of_order || ahead[queue - world.queues]++ < QUEUE_WINDOW))
            assert_int_equal(rank_compare(world.jobs[i].rank, ranks[i]), 0);
    }
}

static void change_something(unsigned edge_odds)
{
    struct arbiter_job *job = &world.jobs[below(world.released)];
    struct arbiter_job *live = world.ended[job - world.jobs] ? NULL : job;
    struct contract contract = job->queue->contract;
    struct reason why;

    if (one_in(40)) {
        contract.priority = (int32_t)below(3);
        assert_int_equal(arbiter_amend_queue(job->queue, &contract, &why), 0);
    } else if (live && one_in(5)) {
        arbiter_finish(live, one_in(10) ? OUTCOME_FAILED : OUTCOME_OK);
    } else {
        release(one_in(3) ? below(QUEUES) : 0,
                100 * SEC - (int64_t)(world.released + below(50)) * MSEC,
                one_in(edge_odds) ? live : NULL);
    }
}

PROPERTY(the_ranks_that_decide_are_right_once_the_work_is_done, 30)
{
    unsigned edge_odds = 1U << below(8);

    begin(one_in(3) ? 0 : WORK_LIMIT, (struct contract){ 0 });
    release(0, NEVER, NULL);
    while (world.released < JOBS) {
        change_something(edge_odds);
        if (one_in(2))
            pass_instant();
        if (!one_in(8))
            continue;
        do
            pass_instant();
        while (!is_settled());
        check_ranks();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_closed_queue_ends_its_jobs_gradually_and_starts_none),
        cmocka_unit_test(a_job_released_after_a_cancel_of_its_queue_is_spared),
        cmocka_unit_test(a_failure_reaches_a_chain_and_a_crowd_of_dependants_gradually),
        cmocka_unit_test(jobs_that_expire_together_are_skipped_gradually),
        property_test(the_ranks_that_decide_are_right_once_the_work_is_done),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
