/* `gpuarbctl doctor`. Checks that depend on speed only warn, so a loaded machine passes too. */
#include <pwd.h>
#include <unistd.h>

#include "tests/integration/ctl.h"

/* The rows of one device, in order. */
#define DAEMON "checks.0."
#define RESULTS "checks.2."
#define ORDERING "checks.5."
#define MASKS "checks.7."
#define DISJOINT "checks.8."
#define PREEMPTION "checks.10."

TEST(a_healthy_daemon_passes)
{
    CTL(0, "doctor", "--json");
    assert_true(cJSON_IsTrue(value_at("healthy")));
    assert_string_equal(string_at("devices.0.backend"), test_backend());
    assert_contains(string_at(DAEMON "measured"), "the running gpuarbd");
    assert_string_equal(string_at(RESULTS "verdict"), "ok");
    assert_string_equal(string_at(ORDERING "shows"), "arbiter");
    assert_string_equal(string_at(MASKS "shows"), "hardware");
    assert_string_equal(string_at(MASKS "verdict"), "ok");
    assert_string_equal(string_at(DISJOINT "verdict"), "ok");
}

/* The quota of one worker would turn any attempt to start a second into a warning. */
TEST(preemption_is_absent_for_the_reason_that_the_daemon_gives)
{
    struct daemon paced;

    daemon_start(&paced, "{\"preemption\": false, \"limits\": {\"workers\": 1}}");
    RUN(&printed, build_path("bin/gpuarbctl"), "doctor", "--socket", paced.socket, "--json");
    daemon_stop(&paced);
    assert_string_equal(string_at(PREEMPTION "check"), "preemption");
    assert_string_equal(string_at(PREEMPTION "verdict"), "absent");
    assert_contains(string_at(PREEMPTION "measured"),
                    backend_is("cuda") ? "the configuration" : "only NVIDIA");
}

TEST(a_daemon_that_does_not_arbitrate_fails_with_advice)
{
    struct daemon fifo;

    daemon_start(&fifo, "{\"policy\": \"fifo\"}");
    RUN(&printed, build_path("bin/gpuarbctl"), "doctor", "--socket", fifo.socket);
    daemon_stop(&fifo);
    assert_int_equal(printed.status, 1);
    assert_contains(printed.text, "policy fifo");
    assert_contains(printed.text, "for all lower jobs");
    assert_contains(printed.text, "To fix ordering: Run gpuarbd with \"policy\": \"arbiter\"");
}

TEST(a_private_daemon_is_examined_with_all_its_devices)
{
    FILE *config;

    cpu_only();
    config = fopen(scratch_path("two.json"), "we");
    if (!config)
        fail_msg("cannot write a config");
    fputs("{\"cpu\": {\"devices\": 2, \"cus\": 1}}", config);
    fclose(config);
    CTL(0, "doctor", "--backend", "cpu", "--config", scratch_path("two.json"), "--json");
    assert_contains(string_at(DAEMON "measured"), "a private gpuarbd");
    assert_string_equal(string_at(MASKS "verdict"), "absent");
    assert_int_equal(number_at("checks.11.device"), 1);
}

TEST(no_daemon_is_a_failure_that_is_still_reported)
{
    CTL(1, "doctor", "--socket", scratch_path("nobody"), "--json");
    assert_string_equal(string_at(DAEMON "verdict"), "failed");
    assert_contains(string_at(DAEMON "mend"), "Start gpuarbd");
    assert_string_equal(string_at("checks.1.check"), "permissions");
    CTL(1, "doctor", "--config", scratch_path("missing.json"));
    assert_contains(printed.text, "missing.json");
    assert_contains(printed.text, "To fix daemon");
}

TEST(a_report_has_the_topology_and_the_figures_but_no_serial_number)
{
    RUN(&printed, "sh", "-c",
        "mkdir -p $0/1 && printf 'simd_count 416\\nunique_id 987654321\\n' >$0/1/properties",
        scratch_path("nodes"));
    RUN(&printed, "sh", "-c", "GPUARB_KFD_TOPOLOGY=$1 $0 doctor --report $2 >/dev/null; cat $2",
        build_path("bin/gpuarbctl"), scratch_path("nodes"), scratch_path("report.json"));
    assert_int_equal(number_at("machine.kfd_nodes.0.simd_count"), 416);
    assert_null(strstr(printed.text, "987654321"));
    assert_contains(string_at("machine.glibc"), "2.");
    assert_contains(string_at(RESULTS "measured"), "values wrong");
    CTL(1, "doctor", "--report", scratch_path("absent/report.json"));
    assert_contains(printed.text, "absent/report.json");
}

TEST(a_report_gives_the_cause_of_a_failure_without_names)
{
    const struct passwd *user = getpwuid(getuid());
    char host[HOST_NAME_MAX + 1], name[256];

    if (!user) {
        skip();
        return;
    }
    assert_int_equal(gethostname(host, sizeof(host)), 0);
    snprintf(name, sizeof(name), "%s@%s /home/somebody/x.json", user->pw_name, host);
    RUN(&printed, "sh", "-c", "$0 doctor --config \"$1\" --report - 2>/dev/null",
        build_path("bin/gpuarbctl"), name);
    assert_int_equal(printed.status, 1);
    assert_contains(string_at("start_failure"), "@HOST PATH: No such file");
    assert_contains(string_at("start_failure"), strcmp(user->pw_name, host) ? "USER@" : "HOST@");
}

TEST(wrong_usage_is_named)
{
    CTL(2, "doctor", "--backend", "rocm");
    assert_contains(printed.text, "not \"rocm\"");
    CTL(2, "doctor", "--backend", "cpu", "--socket", shared_daemon.socket);
    assert_contains(printed.text, "--backend starts another");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_healthy_daemon_passes),
        cmocka_unit_test(preemption_is_absent_for_the_reason_that_the_daemon_gives),
        cmocka_unit_test(a_daemon_that_does_not_arbitrate_fails_with_advice),
        cmocka_unit_test(a_private_daemon_is_examined_with_all_its_devices),
        cmocka_unit_test(no_daemon_is_a_failure_that_is_still_reported),
        cmocka_unit_test(a_report_has_the_topology_and_the_figures_but_no_serial_number),
        cmocka_unit_test(a_report_gives_the_cause_of_a_failure_without_names),
        cmocka_unit_test(wrong_usage_is_named),
    };

    return run_with_daemon(tests, NULL);
}
