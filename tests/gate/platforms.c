/* An older driver, MIG instances, and machines that lose a GPU. */
#include <fcntl.h>
#include <unistd.h>

#include "base/cuda_abi.h"
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"
#include "tests/integration/session.h"

static struct daemon own;

/* Starts a daemon, which it also makes the default, with the libraries in that folder first. */
static void start_daemon(const char *folder, const char *config)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s:%s", build_path("tests/gate"), folder,
             build_path("tests/gate"));
    setenv("LD_LIBRARY_PATH", path, true);
    daemon_start(&own, config);
    setenv("GPUARB_SOCKET", own.socket, true);
}

static int restore(void **state)
{
    static const char *const variables[] = {
        "DOUBLE_VERSION", "DOUBLE_MIG", "DOUBLE_LOST", "DOUBLE_BROKEN_MASK", "CUDA_VISIBLE_DEVICES",
    };

    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        unsetenv(variables[i]);
    setenv("LD_LIBRARY_PATH", build_path("tests/gate"), true);
    setenv("GPUARB_SOCKET", shared_daemon.socket, true);
    clear_programs(state);
    daemon_stop(&own);
    return 0;
}

static void run_hosted_job_on(const char *device)
{
    struct session session = { .client = connect_to(&own, GPUARB_ISOLATED) };

    session.queue = open_queue(&session, CONTRACT(.device = device));
    run(&session, STEPS(NOOP));
    gpuarb_disconnect(session.client);
}

static void start_driver_535(void)
{
    setenv("DOUBLE_VERSION", "12020", true);
    start_daemon("535", "{}");
}

TEST(driver_535_serves_the_gate_and_says_what_hosted_jobs_need)
{
    struct gated_program *program;
    gpuarb_client *client;
    gpuarb_queue queue;

    start_driver_535();
    program = PROGRAM("p");
    ask(program, "plain 10; sync");
    CTL(0, "pause", "p");
    tell(program, "plain 10; sync");
    await_true(daemon_status(&own)->queues[0]->pending);
    CTL(0, "resume", "p");
    assert_int_equal(await_answer(program), 0);

    client = connect_to(&own, 0);
    assert_refused(gpuarb_queue_open(client, CONTRACT(.name = "hosted"), &queue, NULL), -ENOTSUP,
                   "hosted jobs need 12.4 (driver 550)");
    gpuarb_disconnect(client);
    CTL(0, "doctor", "--json");
    assert_string_equal(string_at("checks.2.verdict"), "absent");
    assert_contains(string_at("checks.2.measured"), "driver 550");
}

TEST(driver_535_has_memory_limits_and_swapping)
{
    struct gated_program *program;

    start_driver_535();
    program = PROGRAM("m", "--memory", "8MiB", "--", build_path("tests/gate/memory"));
    ask(program, "gpu 0; linear 4");
    tell(program, "linear 6");
    assert_int_equal(await_answer(program), CUDA_ERROR_OUT_OF_MEMORY);
    assert_int_equal(program_finish(program), 0);

    program = PROGRAM("s", "--swappable", "--", build_path("tests/gate/swap"));
    ask(program, "gpu 0; linear 4");
    CTL(0, "evict", "s");
    assert_contains(printed.text, "4.00 MiB");
    ask(program, "check");
}

TEST(driver_535_does_not_report_mps_so_its_socket_decides)
{
    char mps[128];

    start_driver_535();
    snprintf(mps, sizeof(mps), "CUDA_MPS_PIPE_DIRECTORY=%s", shared_daemon.folder);
    close(open(scratch_path("control"), O_CREAT | O_WRONLY, 0600));
    ask(PROGRAM("p", "--", "env", mps, build_path("tests/gate/program")), "plain 10; sync");
    await_true(strstr(daemon_status(&own)->queues[0]->time_slice_reason, "under MPS"));
}

TEST(mig_instances_are_devices_under_their_own_names)
{
    char second[64];

    setenv("DOUBLE_MIG", "1", true);
    start_daemon("nvml", "{}");
    assert_int_equal(daemon_status(&own)->n_devices, 2);
    snprintf(second, sizeof(second), "%s", daemon_status(&own)->devices[1]->uuid);
    assert_memory_equal(second, "MIG-", 4);
    run_hosted_job_on(second);

    setenv("CUDA_VISIBLE_DEVICES", second, true);
    ask(PROGRAM("p"), "plain 10; sync");
    await_true(daemon_status(&own)->n_queues == 1);
    assert_int_equal(daemon_status(&own)->queues[0]->granted->device, 1);

    daemon_stop(&own);
    start_daemon("nvml", "{}");
    assert_int_equal(daemon_status(&own)->n_devices, 1);
    assert_string_equal(daemon_status(&own)->devices[0]->uuid, second);
}

TEST(a_worker_never_opens_another_gpu_in_place_of_a_lost_one)
{
    struct session session;

    setenv("DOUBLE_LOST", scratch_path("lost"), true);
    start_daemon(".", "{}");
    close(open(scratch_path("lost"), O_CREAT | O_WRONLY, 0600));
    run_hosted_job_on("1");
    session = (struct session){ .client = connect_to(&own, GPUARB_ISOLATED) };
    assert_refused(gpuarb_queue_open(session.client, CONTRACT(.device = "0"), &session.queue, NULL),
                   -EIO, "no longer lists GPU-");
    gpuarb_disconnect(session.client);
}

static int try_queue_under_rule_for(const char *index)
{
    char config[128];
    gpuarb_client *client;
    int r;

    snprintf(config, sizeof(config), "{\"rules\": [{\"user\": \"%u\", \"devices\": [\"%s\"]}]}",
             getuid(), index);
    start_daemon(".", config);
    client = connect_to(&own, 0);
    r = try_queue(client, CONTRACT(.name = "q"));
    gpuarb_disconnect(client);
    return r;
}

TEST(a_rules_index_stays_with_its_gpu_when_an_earlier_one_fails)
{
    setenv("DOUBLE_BROKEN_MASK", "1", true);
    assert_int_equal(try_queue_under_rule_for("0"), -EPERM);
    daemon_stop(&own);
    assert_int_equal(try_queue_under_rule_for("1"), 0);
}

#define PLATFORM_TEST(name) cmocka_unit_test_teardown(name, restore)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLATFORM_TEST(driver_535_serves_the_gate_and_says_what_hosted_jobs_need),
        PLATFORM_TEST(driver_535_has_memory_limits_and_swapping),
        PLATFORM_TEST(driver_535_does_not_report_mps_so_its_socket_decides),
        PLATFORM_TEST(mig_instances_are_devices_under_their_own_names),
        PLATFORM_TEST(a_worker_never_opens_another_gpu_in_place_of_a_lost_one),
        PLATFORM_TEST(a_rules_index_stays_with_its_gpu_when_an_earlier_one_fails),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
