/* What gpuarbd serves when a driver is broken, too old, or has no GPU. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

#define NVIDIA "0x10de"
#define AMD "0x1002"
#define DISPLAY "0x030200"
#define AUDIO "0x040300"
#define ADDRESS "0000:17:00.0"
#define CARD "bus/" ADDRESS

static void write_attribute(const char *name, const char *value)
{
    FILE *file = fopen(scratch_path(name), "we");

    if (!file)
        fail_msg("cannot write %s", name);
    fputs(value, file);
    assert_int_equal(fclose(file), 0);
}

static void plug_in(const char *vendor, const char *class)
{
    mkdir(scratch_path("bus"), 0755);
    mkdir(scratch_path(CARD), 0755);
    write_attribute(CARD "/vendor", vendor);
    write_attribute(CARD "/class", class);
}

/* Gives the next daemon an empty PCI bus, no HIP, and a healthy double. */
static int reset_machine(void **state)
{
    (void)state;
    RUN(&printed, "rm", "-rf", scratch_path("bus"));
    setenv("GPUARB_TEST_BACKEND", "auto", true);
    setenv("GPUARB_PCI_DEVICES", scratch_path("bus"), true);
    setenv("GPUARB_HIP_LIBRARY", scratch_path("no-hip"), true);
    unsetenv("DOUBLE_INIT_RESULT");
    unsetenv("DOUBLE_FAIL");
    unsetenv("DOUBLE_COMPUTE_MODE");
    unsetenv("DOUBLE_VERSION");
    unsetenv("DOUBLE_BROKEN_MASK");
    unsetenv("CUDA_VISIBLE_DEVICES");
    unsetenv("HIP_VISIBLE_DEVICES");
    unsetenv("ROCR_VISIBLE_DEVICES");
    return 0;
}

static void assert_exits(const char *cause)
{
    RUN(&printed, build_path("bin/gpuarbd"), "--config", shared_daemon.config, "--socket",
        scratch_path("unused"));
    assert_int_equal(printed.status, 1);
    assert_contains(printed.text, "no GPU works");
    assert_contains(printed.text, cause);
}

/* Leaves the daemon's status, as JSON, in `printed`. */
static void assert_serves(const char *config, const char *backend, int devices, int unusable)
{
    struct daemon daemon;

    daemon_start(&daemon, config);
    CTL(0, "status", "--socket", daemon.socket);
    assert_int_equal(strstr(printed.text, "UNUSABLE") != NULL, unusable > 0);
    CTL(0, "status", "--json", "--socket", daemon.socket);
    daemon_stop(&daemon);
    assert_string_equal(string_at("devices.0.backend"), backend);
    assert_int_equal(cJSON_GetArraySize(value_at("devices")), devices);
    assert_int_equal(cJSON_GetArraySize(value_at("unusable_gpus")), unusable);
}

TEST(an_old_or_broken_driver_ends_the_daemon)
{
    setenv("DOUBLE_VERSION", "12010", true);
    assert_exits("CUDA 12.1");
    unsetenv("DOUBLE_VERSION");
    setenv("DOUBLE_INIT_RESULT", "802", true);
    assert_exits("error 802");
}

TEST(a_library_without_a_gpu_leads_to_the_cpu)
{
    setenv("DOUBLE_INIT_RESULT", "34", true);
    assert_serves("{}", "cpu", 1, 0);
    setenv("DOUBLE_INIT_RESULT", "100", true);
    assert_serves("{}", "cpu", 1, 0);
    setenv("DOUBLE_VERSION", "12010", true);
    plug_in(NVIDIA, AUDIO);
    assert_serves("{}", "cpu", 1, 0);
}

TEST(a_gpu_that_its_driver_misses_ends_the_daemon_unless_it_is_set_aside)
{
    setenv("DOUBLE_INIT_RESULT", "100", true);
    plug_in(NVIDIA, DISPLAY);
    assert_exits(ADDRESS);

    setenv("CUDA_VISIBLE_DEVICES", "", true);
    assert_serves("{}", "cpu", 1, 0);
    unsetenv("CUDA_VISIBLE_DEVICES");
    assert_int_equal(symlink("../drivers/vfio-pci", scratch_path(CARD "/driver")), 0);
    assert_serves("{}", "cpu", 1, 0);
}

TEST(a_broken_gpu_is_named_and_the_other_is_served)
{
    char broken[64];

    assert_serves("{}", "cuda", 2, 0);
    snprintf(broken, sizeof(broken), "%s", string_at("devices.0.uuid"));
    setenv("DOUBLE_BROKEN_MASK", "1", true);
    assert_serves("{}", "cuda", 1, 1);
    assert_string_not_equal(string_at("devices.0.uuid"), broken);
    assert_string_equal(string_at("unusable_gpus.0.name"), broken);
    assert_contains(string_at("unusable_gpus.0.cause"), "cuDeviceTotalMem");
    assert_serves("{\"devices\": [\"0\", \"1\"]}", "cuda", 1, 1);
    assert_serves("{\"devices\": [\"1\"]}", "cuda", 1, 0);

    setenv("DOUBLE_BROKEN_MASK", "3", true);
    assert_exits("cuDeviceTotalMem");
}

TEST(a_gpu_that_refuses_a_context_is_served_only_if_it_is_busy)
{
    setenv("DOUBLE_FAIL", "cuDevicePrimaryCtxRetain", true);
    setenv("DOUBLE_FAIL_CALL", "2", true);
    setenv("DOUBLE_FAIL_RESULT", "2", true);
    assert_serves("{}", "cuda", 2, 0);
    setenv("DOUBLE_FAIL_RESULT", "46", true);
    assert_serves("{}", "cuda", 1, 1);
    assert_contains(string_at("unusable_gpus.0.cause"), "cannot create a context");
    setenv("DOUBLE_COMPUTE_MODE", "3", true);
    assert_serves("{}", "cuda", 2, 0);
}

/* An MPS server usually holds its GPU in exclusive-process mode. */
TEST(a_worker_that_is_shut_out_of_an_exclusive_gpu_says_why)
{
    struct daemon daemon;

    setenv("DOUBLE_COMPUTE_MODE", "3", true);
    setenv("DOUBLE_FAIL", "cuDevicePrimaryCtxRetain", true);
    setenv("DOUBLE_FAIL_CALL", "1", true);
    setenv("DOUBLE_FAIL_RESULT", "46", true);
    daemon_start(&daemon, "{}");
    CTL(1, "replay", "configs/demo.jsonl", "--socket", daemon.socket);
    daemon_stop(&daemon);
    assert_contains(printed.text, "exclusive-process mode");
}

TEST(a_broken_driver_leaves_the_other_vendor_in_service)
{
    plug_in(AMD, DISPLAY);
    assert_serves("{}", "cuda", 2, 1);
    assert_string_equal(string_at("unusable_gpus.0.backend"), "hip");
    assert_contains(string_at("unusable_gpus.0.cause"), ADDRESS);
    assert_serves("{\"devices\": [\"GPU-of-amd\", \"1\"]}", "cuda", 1, 2);
}

#define DRIVER_TEST(name) cmocka_unit_test_setup_teardown(name, reset_machine, reset_machine)

int main(void)
{
    const struct CMUnitTest tests[] = {
        DRIVER_TEST(an_old_or_broken_driver_ends_the_daemon),
        DRIVER_TEST(a_library_without_a_gpu_leads_to_the_cpu),
        DRIVER_TEST(a_gpu_that_its_driver_misses_ends_the_daemon_unless_it_is_set_aside),
        DRIVER_TEST(a_broken_gpu_is_named_and_the_other_is_served),
        DRIVER_TEST(a_gpu_that_refuses_a_context_is_served_only_if_it_is_busy),
        DRIVER_TEST(a_worker_that_is_shut_out_of_an_exclusive_gpu_says_why),
        DRIVER_TEST(a_broken_driver_leaves_the_other_vendor_in_service),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
