/* Drives the launcher against one fake stream, whose pieces finish when the test says so. */
#include "core/pacing/launcher.h"

#include <errno.h>
#include <string.h>

#include "tests/test.h"

#define T0 SEC
#define UNIT 100
#define GO(...) { .go = true, .report_ns = NEVER, .gap.ends_ns = NEVER, __VA_ARGS__ }

static const struct grant unlimited = GO(.budget_ns = NEVER, .allowance_ns = NEVER);
static const struct grant contested =
    GO(.budget_ns = NEVER, .contested = true, .allowance_ns = TIGHT_ALLOWANCE_NS);
static const struct grant hold = { .report_ns = NEVER };

static struct {
    struct launcher launcher;
    struct paced_stream stream;
    struct ordered_chain chain;
    int64_t now;
    int submit_result;
    unsigned submitted, finished, reports, ended;
    struct piece piece; /* the latest that was submitted */
    struct usage usage; /* the latest that was reported */
} fake;

static int64_t now(const struct launcher *launcher)
{
    (void)launcher;
    return fake.now;
}

static struct step_traits describe_step(const struct paced_job *job, size_t index)
{
    return (struct step_traits){
        .key = { job->id, index },
        .division = DIVIDE_BY_SIZE,
        .size = 2 * UNIT + 1,
        .unit = UNIT,
    };
}

static int find_stream(struct paced_job *job, enum stream_use use, struct paced_stream **stream)
{
    assert_non_null(job);
    assert_int_equal(use, STREAM_COMPUTE);
    *stream = &fake.stream;
    return 0;
}

static int submit(struct paced_job *job, struct paced_stream *stream, const struct piece *piece,
                  const struct pending_piece *pending)
{
    assert_ptr_equal(stream, &fake.stream);
    assert_ptr_equal(pending->job, job);
    fake.piece = *piece;
    fake.submitted += fake.submit_result == 0;
    return fake.submit_result;
}

static bool poll_stream(struct paced_stream *stream, struct span *span)
{
    *span = (struct span){ fake.now - MSEC, fake.now };
    return fake.submitted - stream->pacer.count < fake.finished;
}

static void report(struct paced_job *job)
{
    fake.reports++;
    fake.usage = job->usage;
}

static void ended(struct paced_job *job)
{
    fake.ended++;
    fake.usage = job->usage;
}

static int reset(void **state __attribute__((unused)))
{
    static const struct launcher_ops ops = {
        .now = now,
        .describe_step = describe_step,
        .find_stream = find_stream,
        .submit = submit,
        .poll = poll_stream,
        .report = report,
        .ended = ended,
    };

    memset(&fake, 0, sizeof(fake));
    fake.now = T0;
    launcher_init(&fake.launcher, &ops);
    list_init(&fake.stream.in_launcher);
    list_init(&fake.chain.jobs);
    return 0;
}

/* Adds a job of two steps. */
static void add(struct paced_job *job, uint64_t id, const struct grant *grant)
{
    *job = (struct paced_job){ .id = id, .chain = &fake.chain, .step_count = 2 };
    job->start_by_ns = NEVER;
    launcher_add(&fake.launcher, job);
    launcher_set_grant(job, grant);
}

static bool advance(struct paced_job *job)
{
    fake.launcher.pass++;
    return launcher_advance(job);
}

/* All that is in flight finishes, a millisecond from now. */
static void finish(void)
{
    fake.now += MSEC;
    fake.finished = fake.submitted;
    assert_true(launcher_collect(&fake.launcher));
}

TEST(a_contested_job_goes_in_pieces_that_cover_each_step_once)
{
    struct paced_job job;

    add(&job, 1, &contested);
    for (uint64_t i = 0; i < 6; i++) {
        assert_int_equal(fake.ended, 0);
        assert_true(advance(&job));
        assert_int_equal(fake.piece.offset, i % 3 * UNIT);
        assert_int_equal(fake.piece.size, i % 3 == 2 ? 1 : UNIT);
        finish();
    }
    assert_int_equal(fake.ended, 1);
    assert_int_equal(fake.usage.used_ns, 6 * MSEC);
    assert_int_equal(job.span.start_ns, T0);
    assert_int_equal(job.span.end_ns, T0 + 6 * MSEC);
}

TEST(a_held_job_reports_once_that_it_has_drained)
{
    struct paced_job job;

    add(&job, 1, &unlimited);
    assert_true(advance(&job));
    launcher_set_grant(&job, &hold);
    assert_true(list_empty(&fake.launcher.granted));
    assert_int_equal(fake.reports, 0);
    finish();
    assert_true(fake.usage.drained);
    launcher_set_grant(&job, &unlimited);
    assert_int_equal(fake.reports, 1);
}

TEST(a_started_job_cannot_be_skipped_and_when_cancelled_ends_after_draining)
{
    struct paced_job job;

    add(&job, 1, &unlimited);
    assert_true(advance(&job));
    launcher_recall(&job, OUTCOME_SKIPPED);
    assert_true(paced_job_has_more(&job));
    launcher_recall(&job, OUTCOME_CANCELLED);
    assert_int_equal(fake.ended, 0);
    finish();
    assert_int_equal(fake.ended, 1);
    assert_int_equal(job.stopped, OUTCOME_CANCELLED);
}

TEST(a_job_follows_once_all_of_the_previous_job_is_in_flight)
{
    struct paced_job first, second;

    add(&first, 1, &unlimited);
    add(&second, 2, &unlimited);
    for (int step = 0; step < 2; step++) {
        assert_false(advance(&second));
        assert_true(advance(&first));
    }
    assert_true(advance(&second));
    assert_int_equal(fake.submitted, 3);
}

TEST(a_job_out_of_budget_says_so_and_waits_for_a_new_grant)
{
    const struct grant spent = GO(.budget_ns = 0, .allowance_ns = NEVER);
    struct paced_job job;

    add(&job, 1, &spent);
    assert_true(advance(&job));
    assert_true(fake.usage.wanted_ns > 0);
    assert_false(advance(&job));
    assert_int_equal(fake.submitted, 0);
    launcher_set_grant(&job, &unlimited);
    assert_true(advance(&job));
    assert_int_equal(fake.submitted, 1);
}

TEST(a_failed_submission_fails_the_job_after_its_earlier_pieces)
{
    struct paced_job job;

    add(&job, 1, &unlimited);
    assert_true(advance(&job));
    fake.submit_result = -EIO;
    assert_true(advance(&job));
    assert_int_equal(fake.ended, 0);
    finish();
    assert_int_equal(fake.ended, 1);
    assert_int_equal(job.stopped, OUTCOME_FAILED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_contested_job_goes_in_pieces_that_cover_each_step_once, reset),
        cmocka_unit_test_setup(a_held_job_reports_once_that_it_has_drained, reset),
        cmocka_unit_test_setup(
            a_started_job_cannot_be_skipped_and_when_cancelled_ends_after_draining, reset),
        cmocka_unit_test_setup(a_job_follows_once_all_of_the_previous_job_is_in_flight, reset),
        cmocka_unit_test_setup(a_job_out_of_budget_says_so_and_waits_for_a_new_grant, reset),
        cmocka_unit_test_setup(a_failed_submission_fails_the_job_after_its_earlier_pieces, reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
