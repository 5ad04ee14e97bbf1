/* Tests the gate on AMD's real runtime, over the HSA stand-in. */
#include <fnmatch.h>

#include "base/hip_abi.h"
#include "tests/gate/rig.h"
#include "tests/hip/release.h"
#include "tests/integration/ctl.h"

static struct gated_program *start(const char *name, const char *priority)
{
    return PROGRAM(name, "--strict", "--priority", priority, "--",
                   build_path("tests/hip%d-program", hip_release()),
                   build_path("kernels/builtin.hipfb"));
}

static void assert_every_way_is_gated(struct gated_program *program)
{
    static const char *const ways[][2] = {
        { "module", "plain" },     { "dlsym", "plain" },      { "proc", "plain" },
        { "null", "plain" },       { "per-thread", "plain" }, { "extended", "extended" },
        { "mangled", "extended" }, { "graph", "graph" },      { "upload", "copy" },
        { "entry", "plain" },      { "words", "copy" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        uint64_t before = launches_seen("p", ways[i][1]);

        await_true(queue_named("p")->pending == 0);
        set_paused("p", true);
        tell(program, "%s", ways[i][0]);
        assert_is_held(program, "p");
        set_paused("p", false);
        if (await_answer(program) != 0 || launches_seen("p", ways[i][1]) != before + 1)
            fail_msg("%s went wrong: %s%s", ways[i][0], program->answer, program->said);
    }
}

/*
 * Whether the gate has measured a launch. The test retries, because the gate discards the timing of
 * a call during which its thread lost the CPU.
 */
static bool learns_a_length(struct gated_program *program)
{
    ask(program, "module");
    return queue_named("p")->longest_launch_ns > 0;
}

TEST(every_way_to_launch_is_held_counted_once_and_right)
{
    struct gated_program *program = start("p", "0"), *rival = start("rival", "50");

    ask(program, "module");
    assert_every_way_is_gated(program);
    ask(rival, "module");
    assert_every_way_is_gated(program);
    assert_int_equal(launches_seen("p", "plain"), 1 + 2 * 6);
    assert_int_equal(queue_named("p")->gate->n_unpaced, 0);
    await_true(learns_a_length(program));
    assert_int_equal(program_finish(program), 0);
    assert_string_equal(program->said, "");
}

TEST(cus_become_a_mask_for_the_hardware_layer)
{
    CTL(0, "run", "--cu-mask", "2-3,8-11", "printenv", "HSA_CU_MASK");
    assert_contains(printed.text, "0:2-3,8-11;1:2-3,8-11;");
    CTL(0, "run", "--cus", "2", "printenv", "HSA_CU_MASK");
    assert_contains(printed.text, "0:0-1;");
    CTL(1, "run", "--cus", "1000", "true");
    assert_contains(printed.text, "cannot grant CUs");
}

/* Neither program has opened the GPU when the second run is placed. */
TEST(runs_that_start_together_get_different_cus)
{
    CTL(0, "run", "--cus", "2", "sh", "-c", "\"$0\" run --cus 2 printenv HSA_CU_MASK; exit",
        build_path("bin/gpuarbctl"));
    assert_contains(printed.text, "0:");
    assert_null(strstr(printed.text, "0:0-1;"));
}

static struct gated_program *start_limited(void)
{
    return PROGRAM("m", "--memory", "200MiB", "--", "env", "STANDIN_IMAGES=1",
                   build_path("tests/hip%d-memory", hip_release()));
}

static void assert_answers(struct gated_program *program, const char *way, int mib, unsigned result)
{
    tell(program, "%s %d", way, mib);
    if (await_answer(program) != result)
        fail_msg("%s %d gave %s%s", way, mib, program->answer, program->said);
}

/* Instinct GPUs have had no texture units since the MI300. */
static bool chip_has_arrays(void)
{
    CTL(0, "status", "--json");
    return fnmatch("gfx9[45]?", string_at("devices.0.architecture"), 0) != 0;
}

TEST(every_way_to_allocate_is_counted_refused_and_refunded)
{
    static const char *const ways[] = { "malloc", "flags", "managed", "pitch", "driver-pitch",
                                        "3d",     "array", "async",   "pool",  "virtual" };
    struct gated_program *program = start_limited();

    for (size_t i = 0; i < ARRAY_SIZE(ways) - (hip_release() == 5); i++) {
        assert_answers(program, ways[i], 256, HIP_OUT_OF_MEMORY);
        assert_int_equal(count_of(program, "last_error"), HIP_OUT_OF_MEMORY);
        if (strcmp(ways[i], "array") == 0 && !chip_has_arrays())
            continue;
        assert_answers(program, ways[i], 128, HIP_OK);
        /* HIP 7's pools reserve 32 MiB more than they are asked for. */
        assert_in_range(count_of(program, "free"), 40, 200 - 128);
        assert_answers(program, "free", 0, HIP_OK);
        if (count_of(program, "free") < 190)
            fail_msg("%s was not refunded: %s", ways[i], program->answer);
    }
    program_finish(program);
    assert_contains(program->said,
                    "256 MiB more would exceed this run's --memory limit of 200 MiB");
}

TEST(a_class_gives_its_terms_and_its_memory_limit)
{
    struct gated_program *launching, *allocating;

    launching =
        PROGRAM("l", "--class", "small", "--", build_path("tests/hip%d-program", hip_release()),
                build_path("kernels/builtin.hipfb"));
    ask(launching, "module");
    assert_string_equal(queue_named("l")->class_name, "small");
    assert_int_equal(queue_named("l")->asked->priority, -10);

    allocating =
        PROGRAM("a", "--class", "small", "--", build_path("tests/hip%d-memory", hip_release()));
    assert_answers(allocating, "malloc", 1024, HIP_OUT_OF_MEMORY);
    assert_answers(allocating, "malloc", 64, HIP_OK);
}

TEST(the_limit_is_the_gpus_size)
{
    static const char *const ways[] = { "info", "total", "properties", "properties-6" };
    struct gated_program *program = start_limited();

    for (size_t i = 0; i < ARRAY_SIZE(ways) - (hip_release() == 5); i++) {
        assert_answers(program, ways[i], 0, HIP_OK);
        assert_int_equal(count_of(program, "total"), 200);
    }
}

TEST(swappable_is_refused_with_the_reason)
{
    CTL(1, "run", "--swappable", "true");
    assert_contains(printed.text, "only on CUDA");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(every_way_to_launch_is_held_counted_once_and_right),
        GATE_TEST(every_way_to_allocate_is_counted_refused_and_refunded),
        GATE_TEST(a_class_gives_its_terms_and_its_memory_limit),
        GATE_TEST(the_limit_is_the_gpus_size),
        GATE_TEST(swappable_is_refused_with_the_reason),
        GATE_TEST(cus_become_a_mask_for_the_hardware_layer),
        GATE_TEST(runs_that_start_together_get_different_cus),
    };

    return run_with_daemon(
        tests, "{\"classes\": {\"small\": {\"priority\": -10, \"memory\": \"512MiB\"}}}");
}
