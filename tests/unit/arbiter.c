/* Who runs when, as timelines. Times are microseconds, and a job takes 100 unless it says. */
#include "tests/test.h"
#include "tests/unit/arbiter/timeline.h"

/* Order */

TEST(priority_comes_first_then_deadline_then_release)
{
    begin();
    submit("low", add_queue(.priority = -1), .deadline = 900);
    submit("first", add_queue(.priority = 0));
    submit("second", add_queue(.priority = 0));
    submit("later", add_queue(.priority = 0), .deadline = 2000);
    submit("sooner", add_queue(.priority = 0), .deadline = 1000);
    submit("high", add_queue(.priority = 1));
    expect_timeline("0: go high\n"
                    "100: ok high, go sooner\n"
                    "200: ok sooner, go later\n"
                    "300: ok later, go first\n"
                    "400: ok first, go second\n"
                    "500: ok second, go low\n"
                    "600: ok low\n");
}

TEST(a_better_job_preempts_and_the_other_resumes)
{
    begin();
    struct arbiter_job *epoch = submit("epoch", add_queue(.priority = 0), .takes = 500);
    run_until(100);
    submit("equal", add_queue(.priority = 0));
    run_until(200);
    struct arbiter_job *frame = submit("frame", add_queue(.priority = 50), .takes = 50);
    expect_timeline("0: go epoch\n"
                    "200: hold epoch, go frame\n"
                    "250: ok frame, go epoch\n"
                    "550: ok epoch, go equal\n"
                    "650: ok equal\n");
    assert_int_equal(frame->grant_ns - epoch->grant_ns, 200 * USEC);
}

TEST(a_queue_is_granted_a_window_of_jobs_at_once)
{
    struct arbiter_job *jobs[QUEUE_WINDOW + 1];

    begin();
    struct arbiter_queue *queue = add_queue(.priority = 0);
    for (size_t i = 0; i <= QUEUE_WINDOW; i++)
        jobs[i] = submit("job", queue);
    run_until(99);
    for (size_t i = 0; i <= QUEUE_WINDOW; i++)
        assert_int_equal(jobs[i]->grant.go, i < QUEUE_WINDOW);
    run_until(100);
    assert_true(jobs[QUEUE_WINDOW]->grant.go);
}

TEST(pipelining_does_not_pass_a_rival_released_in_between)
{
    begin();
    struct arbiter_queue *a = add_queue(.priority = 0), *b = add_queue(.priority = 0);
    submit("a1", a);
    submit("a2", a);
    submit("b1", b);
    submit("a3", a);
    expect_timeline("0: go a1, go a2\n"
                    "100: ok a1\n"
                    "200: ok a2, go b1\n"
                    "300: ok b1, go a3\n"
                    "400: ok a3\n");
}

TEST(an_out_of_order_queue_overlaps_equals_and_passes_blocked_jobs)
{
    begin();
    struct arbiter_queue *queue = add_queue(.out_of_order = true);
    struct arbiter_job *load = submit("load", queue, .takes = 200);
    submit("use", queue, .after = { load });
    submit("other", queue, .takes = 150);
    run_until(50);
    submit("urgent", queue, .priority = 9);
    expect_timeline("0: go load, go other\n"
                    "50: hold load, hold other, go urgent\n"
                    "150: ok urgent, go load, go other\n"
                    "250: ok other\n"
                    "300: ok load, go use\n"
                    "400: ok use\n");
}

/* Jobs that do not run */

TEST(on_late_skip_drops_only_unstarted_jobs)
{
    begin();
    struct arbiter_queue *camera = add_queue(.priority = 1, .skip_late = true);
    submit("started", camera, .deadline = 50);
    submit("handed", camera, .deadline = 60);
    submit("held", add_queue(.skip_late = true), .deadline = 70);
    submit("kept", add_queue(.skip_late = false), .deadline = 80);
    expect_timeline("0: go started, go handed\n"
                    "60: recall handed, skipped handed\n"
                    "70: skipped held\n"
                    "100: late started, go kept\n"
                    "200: late kept\n");
}

TEST(cancelling_ends_a_waiting_job_and_recalls_a_handed_one)
{
    begin();
    struct arbiter_job *running = submit("running", add_queue(.priority = 1));
    struct arbiter_job *waiting = submit("waiting", add_queue(.priority = 0));
    submit("behind", waiting->queue);
    run_until(10);
    arbiter_cancel(waiting);
    arbiter_cancel(waiting);
    run_until(20);
    arbiter_cancel(running);
    expect_timeline("0: go running\n"
                    "10: cancelled waiting\n"
                    "20: recall running, cancelled running, go behind\n"
                    "120: ok behind\n");
}

TEST(closing_a_queue_cancels_its_jobs)
{
    begin();
    struct arbiter_job *first = submit("first", add_queue(.priority = 0));
    submit("second", first->queue, .after = { first });
    run_until(10);
    arbiter_close_queue(first->queue);
    expect_timeline("0: go first\n"
                    "10: recall first, cancelled second, cancelled first\n");
    arbiter_remove_queue(first->queue);
}

/* Dependencies */

TEST(a_job_waits_for_all_its_prerequisites_on_any_device)
{
    begin();
    struct arbiter_job *near = submit("near", add_queue(.priority = 0));
    struct arbiter_job *far = submit("far", add_queue_on(1, .priority = 0), .takes = 300);
    struct arbiter_job *join = submit("join", add_queue(.priority = 0), .after = { near, far });
    submit("behind", join->queue);
    expect_timeline("0: go near, go far\n"
                    "100: ok near\n"
                    "300: ok far, go join, go behind\n"
                    "400: ok join\n"
                    "500: ok behind\n");
}

TEST(dependants_share_the_fate_of_a_job_that_did_not_run)
{
    begin();
    struct arbiter_job *root = submit("root", add_queue_on(1, .priority = 0));
    struct arbiter_job *child = submit("child", add_queue(.priority = 0), .after = { root, root });
    struct arbiter_job *grandchild = submit("grandchild", root->queue, .after = { child });
    submit("behind", child->queue);
    run_until(10);
    arbiter_finish(root, OUTCOME_FAILED);
    expect_timeline("0: go root\n"
                    "10: failed root, failed child, go behind, failed grandchild\n"
                    "110: ok behind\n");
    assert_int_equal(child->failed_prerequisite, root->label);
    assert_int_equal(grandchild->failed_prerequisite, child->label);
}

TEST(a_job_lends_its_rank_to_all_that_it_waits_for)
{
    begin();
    struct arbiter_queue *low = add_queue(.priority = -5);
    submit("middle", add_queue(.priority = 0), .takes = 500);
    submit("ahead", low);
    struct arbiter_job *needed = submit("needed", low);
    submit("behind", low);
    run_until(50);
    submit("urgent", add_queue_on(1, .priority = 5), .after = { needed });
    expect_timeline("0: go middle\n"
                    "50: hold middle, go ahead, go needed\n"
                    "150: ok ahead\n"
                    "250: ok needed, go middle, go urgent\n"
                    "350: ok urgent\n"
                    "700: ok middle, go behind\n"
                    "800: ok behind\n");
}

TEST(a_lent_rank_goes_with_the_lender)
{
    begin();
    struct arbiter_job *needed = submit("needed", add_queue(.priority = 0));
    submit("rival", add_queue(.priority = 0), .deadline = 900);
    struct arbiter_job *lender = submit("lender", needed->queue, .deadline = 500);
    run_until(30);
    arbiter_cancel(lender);
    expect_timeline("0: go needed, go lender\n"
                    "30: recall lender, cancelled lender, hold needed, go rival\n"
                    "130: ok rival, go needed\n"
                    "200: ok needed\n");
}

/* CUs */

static void submit_halves_in_two_contexts(void)
{
    submit("left", add_queue_in(1, .priority = 1), .cus = "0-3");
    submit("right", add_queue_in(2, .priority = 0), .cus = "4-7");
}

TEST(disjoint_cus_run_together_in_one_context)
{
    begin();
    submit("left", add_queue(.priority = 2), .cus = "0-3");
    submit("right", add_queue(.priority = 1), .cus = "4-7", .takes = 150);
    submit("across", add_queue(.priority = 0), .cus = "3-4");
    expect_timeline("0: go left, go right\n"
                    "100: ok left\n"
                    "150: ok right, go across\n"
                    "250: ok across\n");
}

TEST(two_contexts_run_together_only_where_the_hardware_can)
{
    begin(.contexts_overlap = false);
    submit_halves_in_two_contexts();
    expect_timeline("0: go left\n"
                    "100: ok left, go right\n"
                    "200: ok right\n");

    begin(.contexts_overlap = true);
    submit_halves_in_two_contexts();
    expect_timeline("0: go left, go right\n"
                    "100: ok left, ok right\n");
}

TEST(a_held_wide_job_keeps_narrow_ones_back)
{
    begin();
    submit("first", add_queue(.priority = 3), .cus = "0-1");
    submit("wide", add_queue(.priority = 2), .cus = "0-5");
    submit("narrow", add_queue(.priority = 1), .cus = "4-5");
    submit("aside", add_queue(.priority = 0), .cus = "6-7", .takes = 50);
    expect_timeline("0: go first, go aside\n"
                    "50: ok aside\n"
                    "100: ok first, go wide\n"
                    "200: ok wide, go narrow\n"
                    "300: ok narrow\n");
}

/* Runners that stop */

TEST(a_suspended_queue_is_granted_nothing_and_holds_nobody)
{
    begin();
    struct arbiter_job *high = submit("high", add_queue(.priority = 1));
    submit("low", add_queue(.priority = 0));
    run_until(40);
    arbiter_suspend(high->queue, true);
    run_until(200);
    arbiter_suspend(high->queue, false);
    expect_timeline("0: go high\n"
                    "40: hold high, go low\n"
                    "140: ok low\n"
                    "200: go high\n"
                    "260: ok high\n");
    assert_int_equal(high->held_ns, 0);
}

TEST(unstarted_jobs_go_on_with_a_new_runner)
{
    begin();
    struct arbiter_queue *queue = add_queue(.priority = 0);
    submit("started", queue);
    struct arbiter_job *recalled = submit("recalled", queue);
    submit("waiting", queue);
    run_until(10);
    arbiter_cancel(recalled);
    lose_runner(queue);
    run_until(500);
    arbiter_suspend(queue, false);
    expect_timeline("0: go started, go recalled, go waiting\n"
                    "10: failed started, cancelled recalled\n"
                    "500: go waiting\n"
                    "600: ok waiting\n");
}

TEST(a_timeout_counts_only_time_granted_at_the_head_of_the_queue)
{
    begin();
    struct arbiter_queue *queue = add_queue(.timeout_ns = 300 * USEC);
    submit("slow", queue, .takes = 250);
    submit("hung", queue, .takes = 9999);
    run_until(350);
    submit("urgent", add_queue(.priority = 1), .takes = 1000);
    expect_timeline("0: go slow, go hung\n"
                    "250: ok slow\n"
                    "350: hold hung, go urgent\n"
                    "1350: ok urgent, go hung\n"
                    "1550: overdue hung, failed hung\n");
}

TEST(a_timeout_runs_while_a_better_job_of_the_same_queue_is_held)
{
    begin();
    struct arbiter_queue *queue = add_queue(.out_of_order = true, .timeout_ns = 300 * USEC);
    submit("rival", add_queue(.priority = 1), .cus = "0-3", .takes = 1000);
    submit("held", queue, .cus = "0-3");
    submit("hung", queue, .cus = "4-7", .takes = 9999);
    expect_timeline("0: go rival, go hung\n"
                    "300: overdue hung, failed hung\n"
                    "1000: ok rival, go held\n"
                    "1100: ok held\n");
}

TEST(a_pending_job_follows_an_amended_timeout)
{
    begin(.priority_levels = 1);
    struct arbiter_queue *queue = add_queue(.timeout_ns = 300 * USEC);
    struct reason why;
    submit("hung", queue, .takes = 1000);
    run_until(100);
    assert_int_equal(
        arbiter_amend_queue(queue, &(struct contract){ .timeout_ns = 500 * USEC }, &why), 0);

    expect_timeline("0: go hung\n"
                    "500: overdue hung, failed hung\n");
}

/* Grants and receipts */

TEST(the_top_stream_level_is_kept_for_the_top_priority)
{
    begin(.priority_levels = 3);
    struct arbiter_job *job = submit("job", add_queue(.priority = 10));
    run_until(1);
    assert_int_equal(job->grant.level, 2);

    struct arbiter_queue *bottom = add_queue(.priority = -10), *middle = add_queue(.priority = 0);
    struct arbiter_queue *top = add_queue(.priority = 20);
    run_until(2);
    assert_int_equal(arbiter_level(bottom), 0);
    assert_int_equal(arbiter_level(middle), 1);
    assert_int_equal(job->grant.level, 1);
    assert_int_equal(arbiter_level(top), 2);

    arbiter_close_queue(top);
    run_until(3);
    assert_int_equal(job->grant.level, 2);
}

static void expect_contested(const struct arbiter_job *job, bool contested)
{
    run_until(1);
    assert_int_equal(job->grant.contested, contested);
    assert_int_equal(job->grant.allowance_ns, contested ? TIGHT_ALLOWANCE_NS : LOOSE_ALLOWANCE_NS);
}

TEST(a_job_is_contested_while_an_open_queue_could_outrank_it)
{
    begin();
    struct arbiter_job *job = submit("job", add_queue(.priority = 5), .cus = "0");
    struct arbiter_queue *lower = add_queue(.priority = 4);
    expect_contested(job, false);

    struct arbiter_queue *equal = add_queue(.priority = 5);
    expect_contested(job, true);
    arbiter_close_queue(equal);
    expect_contested(job, false);

    submit("raised", lower, .priority = 6, .cus = "1");
    expect_contested(job, true);
}

TEST(a_job_learns_how_long_it_was_held_and_by_whom)
{
    begin();
    struct arbiter_job *early = submit("early", add_queue(.priority = 0));
    run_until(50);
    struct arbiter_job *urgent = submit("urgent", add_queue(.priority = 1), .takes = 300);
    run_until(150);
    struct arbiter_job *during = submit("during", early->queue);
    run_until(360);
    struct arbiter_job *after = submit("after", early->queue);
    timeline_finish();

    assert_int_equal(early->held_ns, 300 * USEC);
    assert_int_equal(early->held_by, urgent->queue->id);
    assert_int_equal(during->held_ns, 200 * USEC);
    assert_int_equal(after->held_ns, 0);
    assert_int_equal(after->held_by, 0);
    assert_int_equal(urgent->held_ns, 0);
}

TEST(an_earlier_holder_is_not_blamed_for_a_later_hold)
{
    begin();
    struct arbiter_queue *low = add_queue(.priority = 0), *high = add_queue(.priority = 2);
    submit("long gone", add_queue(.priority = 3));
    submit("held by it", low);
    run_until(1000);

    submit("holder", high);
    struct arbiter_job *next = submit("next", add_queue(.priority = 1));
    struct arbiter_job *last = submit("last", low);
    run_until(1050);
    arbiter_cancel(last);
    timeline_finish();
    assert_int_equal(next->held_by, high->id);
    assert_int_equal(last->held_by, high->id);
}

/* The other policies */

static void submit_a_hog_then_a_camera(void)
{
    struct arbiter_job *hog = submit("hog", add_queue(.priority = 0), .cus = "0-3", .takes = 300);

    run_until(10);
    submit("camera", add_queue(.priority = 50), .cus = "4-7");
    submit("next", add_queue(.priority = 99), .after = { hog });
    assert_false(hog->grant.contested);
    assert_int_equal(hog->grant.allowance_ns, NEVER);
    assert_int_equal(hog->grant.level, 0);
}

TEST(fifo_runs_whole_jobs_in_order_of_release)
{
    begin(.policy = &policy_fifo, .priority_levels = 3);
    submit_a_hog_then_a_camera();
    expect_timeline("0: go hog\n"
                    "300: ok hog, go camera\n"
                    "400: ok camera, go next\n"
                    "500: ok next\n");
}

TEST(off_holds_nothing_but_keeps_dependencies)
{
    begin(.policy = &policy_off, .priority_levels = 3);
    submit_a_hog_then_a_camera();
    submit("wide", add_queue(.priority = -9), .takes = 50);
    expect_timeline("0: go hog\n"
                    "10: go camera, go wide\n"
                    "60: ok wide\n"
                    "110: ok camera\n"
                    "300: ok hog, go next\n"
                    "400: ok next\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(priority_comes_first_then_deadline_then_release),
        cmocka_unit_test(a_better_job_preempts_and_the_other_resumes),
        cmocka_unit_test(a_queue_is_granted_a_window_of_jobs_at_once),
        cmocka_unit_test(pipelining_does_not_pass_a_rival_released_in_between),
        cmocka_unit_test(an_out_of_order_queue_overlaps_equals_and_passes_blocked_jobs),
        cmocka_unit_test(on_late_skip_drops_only_unstarted_jobs),
        cmocka_unit_test(cancelling_ends_a_waiting_job_and_recalls_a_handed_one),
        cmocka_unit_test(closing_a_queue_cancels_its_jobs),
        cmocka_unit_test(a_job_waits_for_all_its_prerequisites_on_any_device),
        cmocka_unit_test(dependants_share_the_fate_of_a_job_that_did_not_run),
        cmocka_unit_test(a_job_lends_its_rank_to_all_that_it_waits_for),
        cmocka_unit_test(a_lent_rank_goes_with_the_lender),
        cmocka_unit_test(disjoint_cus_run_together_in_one_context),
        cmocka_unit_test(two_contexts_run_together_only_where_the_hardware_can),
        cmocka_unit_test(a_held_wide_job_keeps_narrow_ones_back),
        cmocka_unit_test(a_suspended_queue_is_granted_nothing_and_holds_nobody),
        cmocka_unit_test(unstarted_jobs_go_on_with_a_new_runner),
        cmocka_unit_test(a_timeout_counts_only_time_granted_at_the_head_of_the_queue),
        cmocka_unit_test(a_timeout_runs_while_a_better_job_of_the_same_queue_is_held),
        cmocka_unit_test(a_pending_job_follows_an_amended_timeout),
        cmocka_unit_test(the_top_stream_level_is_kept_for_the_top_priority),
        cmocka_unit_test(a_job_is_contested_while_an_open_queue_could_outrank_it),
        cmocka_unit_test(a_job_learns_how_long_it_was_held_and_by_whom),
        cmocka_unit_test(an_earlier_holder_is_not_blamed_for_a_later_hold),
        cmocka_unit_test(fifo_runs_whole_jobs_in_order_of_release),
        cmocka_unit_test(off_holds_nothing_but_keeps_dependencies),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
