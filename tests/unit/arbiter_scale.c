/*
 * Dependency graphs as large as a tenant's quota allows, on which recursion would overflow the
 * stack.
 */
#include "core/arbiter/arbiter.h"
#include "tests/test.h"

enum {
    JOB_COUNT = 50000
};

static struct arbiter arbiters[2];
static struct arbiter_tenant tenants[2];
static struct arbiter_context contexts[2];
static struct arbiter_queue queues[2];
static struct arbiter_job jobs[JOB_COUNT];
static struct arbiter_edge edges[JOB_COUNT];

static void begin(bool out_of_order)
{
    const struct arbiter_settings settings = { .cus = { 1, 1 }, .priority_levels = 1 };
    const struct contract contract = { .out_of_order = out_of_order };
    struct reason why;

    for (size_t i = 0; i < ARRAY_SIZE(arbiters); i++) {
        arbiter_init(&arbiters[i], &settings);
        tenants[i] = (struct arbiter_tenant){ 0 };
        arbiter_init_tenant(&tenants[i]);
        arbiter_add_context(&arbiters[i], &contexts[i]);
        queues[i] = (struct arbiter_queue){ .context = &contexts[i], .tenant = &tenants[i] };
        assert_int_equal(arbiter_open_queue(&arbiters[i], &queues[i], &contract, &why), 0);
    }
}

static void release(size_t index, size_t device, struct rank rank, struct arbiter_job *after)
{
    edges[index] = (struct arbiter_edge){ .prerequisite = after };
    jobs[index] = (struct arbiter_job){
        .id = index + 1,
        .label = index + 1,
        .queue = &queues[device],
        .has_priority = true,
        .priority = rank.priority,
        .deadline_ns = rank.deadline_ns,
        .after = &edges[index],
        .after_count = after != NULL,
    };
    arbiter_release(&jobs[index], SEC);
}

static size_t count_endings(enum outcome outcome)
{
    struct arbiter_job *job;
    enum action action;
    size_t count = 0;

    while ((job = arbiter_next(&arbiters[0], SEC, &action)) ||
           (job = arbiter_next(&arbiters[1], SEC, &action)))
        count += action == ACTION_END && job->outcome == outcome;
    return count;
}

static void release_chain(struct rank of_last)
{
    const struct rank plain = { .priority = 0, .deadline_ns = NEVER };

    begin(true);
    for (size_t i = 0; i < JOB_COUNT; i++)
        release(i, i % 2, i == JOB_COUNT - 1 ? of_last : plain, i ? &jobs[i - 1] : NULL);
}

TEST(a_failure_runs_down_a_long_chain_across_devices)
{
    release_chain((struct rank){ .priority = 0, .deadline_ns = NEVER });
    arbiter_finish(&jobs[0], OUTCOME_FAILED);
    assert_int_equal(count_endings(OUTCOME_FAILED), JOB_COUNT);
    assert_int_equal(jobs[JOB_COUNT - 1].failed_prerequisite, jobs[JOB_COUNT - 2].label);
}

TEST(a_rank_is_lent_and_taken_back_along_a_long_chain)
{
    release_chain((struct rank){ .priority = 7, .deadline_ns = NEVER });
    assert_int_equal(jobs[0].rank.priority, 7);
    arbiter_cancel(&jobs[JOB_COUNT - 1]);
    assert_int_equal(jobs[0].rank.priority, 0);
}

TEST(a_job_keeps_the_best_rank_of_a_crowd_of_dependants)
{
    begin(false);
    release(0, 0, (struct rank){ .priority = 0, .deadline_ns = NEVER }, NULL);
    for (size_t i = 1; i < JOB_COUNT; i++)
        release(i, 1, (struct rank){ .priority = 1, .deadline_ns = (int64_t)i }, &jobs[0]);
    for (size_t i = 1; i < JOB_COUNT; i++) {
        assert_int_equal(jobs[0].rank.deadline_ns, i);
        arbiter_cancel(&jobs[i]);
    }
    assert_int_equal(jobs[0].rank.priority, 0);
    assert_int_equal(count_endings(OUTCOME_CANCELLED), JOB_COUNT - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_runs_down_a_long_chain_across_devices),
        cmocka_unit_test(a_rank_is_lent_and_taken_back_along_a_long_chain),
        cmocka_unit_test(a_job_keeps_the_best_rank_of_a_crowd_of_dependants),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
