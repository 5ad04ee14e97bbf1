/* Gated programs across `gpuarbctl restart`, and in `gpuarbctl usage`. */
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

static double trainers(const char *key)
{
    char path[64];

    CTL(0, "usage", "--by", "queue", "--json");
    assert_string_equal(string_at("rows.0.queue"), "trainer");
    snprintf(path, sizeof(path), "rows.0.%s", key);
    return value_at(path)->valuedouble;
}

TEST(a_gated_programs_time_and_memory_count_under_its_name)
{
    int64_t began = clock_now();
    struct gated_program *program = program_run(
        WORDS("trainer", "--", "env", "DOUBLE_CONTEXT_MIB=512", build_path("tests/gate/program")));

    ask(program, "plain 20000; sync; sleep 200000");
    await_true(trainers("memory_gib_seconds") >= 0.1 && trainers("jobs") >= 1);
    assert_true(trainers("gpu_ns") >= 10 * MSEC);
    assert_true(trainers("memory_gib_seconds") <= 0.6 * (double)(clock_now() - began) / SEC);
    assert_int_equal(program_finish(program), 0);
}

TEST(a_gated_program_delays_no_restart_and_is_managed_after_it)
{
    struct gated_program *program = PROGRAM("trainer", "--priority", "-3");

    ask(program, "plain 1; sync");
    CTL(0, "restart", "--when-idle");
    assert_contains(printed.text, "has restarted");
    await_true(queue_named("trainer"));
    assert_int_equal(queue_named("trainer")->asked->priority, -3);
    set_paused("trainer", true);
    tell(program, "plain 1; sync");
    assert_is_held(program, "trainer");
    set_paused("trainer", false);
    assert_int_equal(await_answer(program), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(a_gated_programs_time_and_memory_count_under_its_name),
        GATE_TEST(a_gated_program_delays_no_restart_and_is_managed_after_it),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
