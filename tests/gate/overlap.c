/* Lower work overlaps a program that is bound by its launches, unless the user has said otherwise.
 */
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

/* Twice as many requests as the gate needs to judge an undisturbed program. */
#define MANY_REQUESTS 16

static bool overlaps_after(struct gated_program *program, const char *request)
{
    ask(program, "%s; sync; sleep 2000", request);
    return queue_named("p")->asked->overlap;
}

/* The first kernel keeps a stall of the machine from ending the job. */
static bool overlaps_after_eager(struct gated_program *program)
{
    return overlaps_after(program, "plain block; eager 200 x100; unblock; plain 1");
}

static void assert_never_overlaps(struct gated_program *program)
{
    for (int i = 0; i < MANY_REQUESTS; i++)
        assert_false(overlaps_after_eager(program));
}

TEST(it_lasts_while_the_program_is_bound_by_its_launches)
{
    struct gated_program *server = PROGRAM("p", "--priority", "50"), *trainer = PROGRAM("trainer");

    await_true(overlaps_after_eager(server));
    assert_contains(queue_named("p")->granted->warning, "--no-overlap");
    ask(server, "plain block");
    ask(trainer, "plain 100 x10; sync");
    ask(server, "unblock; sync");

    await_true(!overlaps_after(server, "graph 1000"));
    assert_string_equal(queue_named("p")->granted->warning, "");
    ask(server, "plain block");
    await_true(queue_named("p")->pending && !queue_named("trainer")->pending);
    tell(trainer, "plain 1; sync");
    assert_is_held(trainer, "trainer");
}

TEST(it_ends_in_mid_job_if_the_program_never_waits)
{
    struct gated_program *program = PROGRAM("p");

    await_true(overlaps_after_eager(program));
    ask(program, "plain block; eager 2000 x150");
    await_true(!queue_named("p")->asked->overlap);
}

TEST(a_users_own_choice_stands)
{
    struct gated_program *program = PROGRAM("p", "--no-overlap");

    assert_never_overlaps(program);
    program_finish(program);
    program = PROGRAM("p", "--overlap");
    assert_true(overlaps_after(program, "graph 1000"));
    assert_true(overlaps_after(program, "graph 1000"));
}

static bool overlaps_once_set(const char *word, const char *another)
{
    CTL(0, "set", "p", word, another);
    return queue_named("p")->asked->overlap;
}

TEST(so_does_an_amendment)
{
    struct gated_program *program = PROGRAM("p");

    await_true(overlaps_after_eager(program));
    assert_true(overlaps_once_set("--priority", "60"));
    assert_false(overlaps_once_set("--period", "1s"));
    assert_true(overlaps_once_set("--period", "none"));
    assert_false(overlaps_once_set("--deadline", "1s"));
    assert_true(overlaps_once_set("--deadline", "none"));
    assert_false(overlaps_once_set("--period=1s", "--budget=500ms"));
    assert_true(overlaps_once_set("--period=none", "--budget=none"));
    assert_false(overlaps_once_set("--no-overlap", NULL));
    assert_false(overlaps_once_set("--weight", "5"));
    assert_never_overlaps(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(it_lasts_while_the_program_is_bound_by_its_launches),
        GATE_TEST(it_ends_in_mid_job_if_the_program_never_waits),
        GATE_TEST(a_users_own_choice_stands),
        GATE_TEST(so_does_an_amendment),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
