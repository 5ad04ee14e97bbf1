/* The textbook policies, against schedules that were worked out by hand. */
#include "tests/test.h"
#include "tests/unit/arbiter/timeline.h"

enum {
    TICK = 100, /* microseconds */
    HYPERPERIOD = 35,
};

struct schedule {
    char chart[HYPERPERIOD + 1]; /* which task has the device in each tick, or a dot */
    unsigned misses;
    int64_t first_missed; /* the tick of the first deadline that was missed */
};

/*
 * Task a needs 2 ticks in every 5, and task b needs 4 in every 7, which is 97% of the device. Each
 * job is due when its period ends. The tasks belong to different tenants, and b asks for the higher
 * priority, which the textbook policies must ignore.
 */
static struct schedule play_two_tasks(const struct policy *policy)
{
    static const int64_t costs[] = { 2, 4 }, periods[] = { 5, 7 };
    struct arbiter_job *jobs[HYPERPERIOD];
    struct arbiter_queue *queues[2];
    struct schedule schedule = { 0 };
    size_t job_count = 0;

    begin(.policy = policy);
    for (size_t i = 0; i < 2; i++)
        queues[i] = add_queue_of(i, .priority = (int32_t)i, .period_ns = periods[i] * TICK * USEC);
    for (int64_t tick = 0; tick < HYPERPERIOD; tick++) {
        for (size_t i = 0; i < 2; i++)
            if (tick % periods[i] == 0)
                jobs[job_count++] = submit("job", queues[i], .takes = costs[i] * TICK,
                                           .deadline = (tick + periods[i]) * TICK);
        run_until(tick * TICK);
        schedule.chart[tick] = ".ab!"[(queues[0]->granted > 0) + 2 * (queues[1]->granted > 0)];
        run_until((tick + 1) * TICK);
    }
    for (size_t i = 0; i < job_count; i++)
        if (jobs[i]->outcome != OUTCOME_OK && schedule.misses++ == 0)
            schedule.first_missed = (jobs[i]->deadline_ns - TIMELINE_ORIGIN_NS) / (TICK * USEC);
    return schedule;
}

TEST(edf_meets_every_deadline_of_the_two_tasks)
{
    struct schedule schedule = play_two_tasks(&policy_edf);

    assert_string_equal(schedule.chart, "aabbbbaabbbbaabaabbbaabbbbaabbbbaa.");
    assert_int_equal(schedule.misses, 0);
}

TEST(edf_ignores_priorities_and_budgets_and_runs_jobs_with_no_deadline_last)
{
    begin(.policy = &policy_edf);
    submit("none", add_queue_of(0, .priority = 99, .period_ns = MSEC, .budget_ns = MSEC));
    submit("later", add_queue_of(1, .priority = 50), .deadline = 2000);
    submit("sooner", add_queue_of(2, .priority = -99), .deadline = 1000);
    expect_timeline("0: go sooner\n"
                    "100: ok sooner, go later\n"
                    "200: ok later, go none\n"
                    "300: ok none\n");
}

TEST(edf_gives_a_pregrant_only_to_a_queue_whose_job_is_sure_to_win)
{
    begin(.policy = &policy_edf);
    struct arbiter_queue *timely = add_queue_of(0, .deadline_ns = MSEC);
    struct arbiter_queue *plain = add_queue_of(1, .priority = 99), *other = add_queue_of(2, 0);

    submit("no deadline", other);
    run_until(0);
    assert_true(arbiter_pregrant(timely, TIMELINE_ORIGIN_NS).go);
    assert_false(arbiter_pregrant(plain, TIMELINE_ORIGIN_NS).go);
    submit("deadline", other, .deadline = 500);
    run_until(0);
    assert_false(arbiter_pregrant(timely, TIMELINE_ORIGIN_NS).go);
}

TEST(rm_misses_the_deadline_of_the_two_tasks_at_7)
{
    struct schedule schedule = play_two_tasks(&policy_rm);

    assert_string_equal(schedule.chart, "aabbbaabbbaabbbaabbbaabbbaabbbaabb.");
    assert_int_equal(schedule.misses, 1);
    assert_int_equal(schedule.first_missed, 7);
}

TEST(rm_tells_close_periods_apart_and_runs_queues_with_no_period_last)
{
    begin(.policy = &policy_rm);
    submit("none", add_queue_of(0, .priority = 99), .deadline = 500);
    submit("longest", add_queue_of(1, .period_ns = 60 * SEC));
    submit("longer", add_queue_of(2, .period_ns = 10 * MSEC + 1));
    submit("shorter", add_queue_of(3, .period_ns = 10 * MSEC, .priority = -99));
    expect_timeline("0: go shorter\n"
                    "100: ok shorter, go longer\n"
                    "200: ok longer, go longest\n"
                    "300: ok longest, go none\n"
                    "400: ok none\n");
}

TEST(rm_follows_a_changed_period_with_pending_jobs_and_pregrants)
{
    begin(.policy = &policy_rm);
    struct arbiter_queue *steady = add_queue_of(0, .period_ns = 2 * MSEC);
    struct arbiter_queue *changing = add_queue_of(1, .period_ns = 4 * MSEC);
    struct arbiter_queue *idle = add_queue_of(2, .period_ns = MSEC);
    struct reason why;

    submit("steady", steady);
    submit("changing", changing);
    run_until(50);
    assert_true(arbiter_pregrant(idle, TIMELINE_ORIGIN_NS + 50 * USEC).go);
    assert_int_equal(
        arbiter_amend_queue(changing, &(struct contract){ .period_ns = MSEC / 2 }, &why), 0);
    run_until(50);
    assert_false(arbiter_pregrant(idle, TIMELINE_ORIGIN_NS + 50 * USEC).go);
    expect_timeline("0: go steady\n"
                    "50: hold steady, go changing\n"
                    "150: ok changing, go steady\n"
                    "200: ok steady\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edf_meets_every_deadline_of_the_two_tasks),
        cmocka_unit_test(edf_ignores_priorities_and_budgets_and_runs_jobs_with_no_deadline_last),
        cmocka_unit_test(edf_gives_a_pregrant_only_to_a_queue_whose_job_is_sure_to_win),
        cmocka_unit_test(rm_misses_the_deadline_of_the_two_tasks_at_7),
        cmocka_unit_test(rm_tells_close_periods_apart_and_runs_queues_with_no_period_last),
        cmocka_unit_test(rm_follows_a_changed_period_with_pending_jobs_and_pregrants),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
