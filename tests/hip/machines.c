/* Runs gpuarbd and the gate on machines that differ from the usual one GPU with its own ROCm. */
#include <signal.h>

#include "tests/gate/rig.h"
#include "tests/hip/release.h"
#include "tests/integration/ctl.h"

#define SHARED_UUID "GPU-57a2d1257a2d1257"

static char chips[PATH_MAX];

/* Restarts the shared daemon as one of the machines in tests/hip/chips. */
static void become(const char *machine)
{
    char topology[PATH_MAX + 32];

    snprintf(topology, sizeof(topology), "%s/%s", chips, machine);
    setenv("GPUARB_KFD_TOPOLOGY", topology, true);
    daemon_restart(&shared_daemon, SIGINT);
}

static struct gated_program *start_on(const char *visible, const char *name)
{
    return PROGRAM(name, "--strict", "--", "env", visible,
                   build_path("tests/hip%d-program", hip_release()),
                   build_path("kernels/builtin.hipfb"));
}

static void assert_can_be_paused(struct gated_program *program, const char *name)
{
    await_true(queue_named(name) && queue_named(name)->pending == 0);
    set_paused(name, true);
    tell(program, "module");
    assert_is_held(program, name);
    set_paused(name, false);
    assert_int_equal(await_answer(program), 0);
}

static void assert_is_gated_on(const char *visible, const char *name, uint32_t device)
{
    struct gated_program *program = start_on(visible, name);

    ask(program, "module");
    assert_int_equal(queue_named(name)->granted->device, device);
    assert_can_be_paused(program, name);
}

static void assert_partitions_are_told_apart(void)
{
    CTL(0, "status", "--json");
    assert_string_equal(string_at("devices.0.uuid"), SHARED_UUID);
    assert_int_equal(number_at("devices.0.memory_bytes"), 64 * GIB);
    assert_string_equal(string_at("devices.1.uuid"), SHARED_UUID ".1");
    assert_string_equal(string_at("devices.3.uuid"), "GPU-00000000000000a2.1");
    assert_is_gated_on("HIP_VISIBLE_DEVICES=0", "first", 0);
    assert_is_gated_on("HIP_VISIBLE_DEVICES=1", "second", 1);
    assert_is_gated_on("HIP_VISIBLE_DEVICES=3", "last", 3);
}

/* The first two partitions share a UUID, as on older kernels. The last two each have their own. */
TEST(partitions_are_separate_devices)
{
    become("partitions");
    assert_partitions_are_told_apart();

    rewrite_config(&shared_daemon, "{\"devices\": [\"GPU-00000000000000a2\"]}");
    become("partitions");
    rewrite_config(&shared_daemon, "{}");
    CTL(0, "status", "--json");
    assert_string_equal(string_at("devices.0.uuid"), "GPU-00000000000000a2.1");
}

/* Returns the mask of a run that starts while an outer run holds CUs 0 to 3. */
static const char *mask_beside_a_run(const char *outer_sees, const char *inner_sees)
{
    RUN(&printed, "/usr/bin/env", outer_sees, build_path("bin/gpuarbctl"), "run", "--cus", "4",
        "--exclusive", "sh", "-c", "env \"$1\" \"$0\" run --cus 4 printenv HSA_CU_MASK; exit",
        build_path("bin/gpuarbctl"), inner_sees);
    assert_int_equal(printed.status, 0);
    return printed.text;
}

TEST(a_run_holds_its_cus_on_each_gpu_that_it_sees)
{
    become("partitions");
    assert_contains(mask_beside_a_run("HIP_VISIBLE_DEVICES=0,1,2,3", "HIP_VISIBLE_DEVICES=2"),
                    ";63:4-7");
    become("partitions");
    assert_contains(mask_beside_a_run("ROCR_VISIBLE_DEVICES=3,1", "HIP_VISIBLE_DEVICES=1"),
                    "0:4-7;");
    become("partitions");
    assert_contains(mask_beside_a_run("HIP_VISIBLE_DEVICES=0,1", "HIP_VISIBLE_DEVICES=2"),
                    "0:0-3;");
}

/* A container engine passes on only the variables that it is told to. */
TEST(a_program_that_loses_its_runs_cu_mask_ends_with_the_reason)
{
    struct gated_program *program;

    become("gfx942");
    program = PROGRAM("p", "--cus", "2", "--", "env", "--unset=HSA_CU_MASK",
                      build_path("tests/hip%d-program", hip_release()),
                      build_path("kernels/builtin.hipfb"));
    tell(program, "module");
    assert_int_equal(program_finish(program), 1);
    assert_contains(program->said, "$HSA_CU_MASK keeps this run to its CUs");
}

TEST(a_program_is_gated_on_its_partition_after_a_restart)
{
    struct gated_program *program;

    become("partitions");
    program = start_on("HIP_VISIBLE_DEVICES=1", "p");
    ask(program, "module");
    CTL(0, "restart");
    assert_can_be_paused(program, "p");
    assert_int_equal(queue_named("p")->granted->device, 1);
}

/* Only the gated program has a HIP, as when that comes with PyTorch's wheel. */
TEST(without_hip_the_daemon_still_serves_the_gate)
{
    const int release = hip_release();

    setenv("GPUARB_HIP_LIBRARY", "/nonexistent/libamdhip64.so", true);
    become("partitions");
    setenv("GPUARB_HIP_LIBRARY", build_path("tests/standin-hip%d.so", release), true);
    await_true(times_logged(&shared_daemon, "device 3 serves only leases and the gate") == 1);
    assert_partitions_are_told_apart();
    CTL(0, "run", "--cus", "2", "printenv", "HSA_CU_MASK");
    assert_contains(printed.text, "0:0-1;");
    CTL(1, "replay", "configs/demo.jsonl");
    assert_contains(printed.text, "hosted jobs need a HIP that supports gfx942: cannot load");
}

/* HIP 6.3 knows this chip, but cannot load the generic code that would serve it. */
TEST(a_chip_without_built_in_kernels_is_named_with_the_fix)
{
    if (hip_release() >= 7)
        skip();
    become("gfx1012");
    CTL(1, "replay", "configs/demo.jsonl");
    assert_contains(printed.text, "no built-in kernels for gfx1012 on HIP before 6.4");
    assert_contains(printed.text, "MORE_AMD_TARGETS=gfx1012");
}

TEST(device_memory_comes_from_a_pool_if_virtual_memory_is_absent_or_fails)
{
    static const char *const states[] = { "absent", "broken" };

    for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
        setenv("STANDIN_VIRTUAL", states[i], true);
        become("gfx942");
        RUN(&printed, build_path("examples/client"), build_path("kernels"));
        unsetenv("STANDIN_VIRTUAL");
        if (printed.status != 0)
            fail_msg("with virtual memory %s: %s", states[i], printed.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(partitions_are_separate_devices),
        GATE_TEST(a_run_holds_its_cus_on_each_gpu_that_it_sees),
        GATE_TEST(a_program_that_loses_its_runs_cu_mask_ends_with_the_reason),
        GATE_TEST(a_program_is_gated_on_its_partition_after_a_restart),
        GATE_TEST(without_hip_the_daemon_still_serves_the_gate),
        GATE_TEST(a_chip_without_built_in_kernels_is_named_with_the_fix),
        GATE_TEST(device_memory_comes_from_a_pool_if_virtual_memory_is_absent_or_fails),
    };

    if (!realpath("tests/hip/chips", chips))
        return EXIT_FAILURE;
    return run_with_daemon(tests, NULL);
}
