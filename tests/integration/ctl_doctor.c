/* `gpuarbctl doctor`. Checks that depend on speed only warn, so a loaded machine passes too. */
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
    assert_contains(printed.text, "To mend ordering: Run gpuarbd with \"policy\": \"arbiter\"");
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
    assert_contains(printed.text, "To mend daemon");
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
        cmocka_unit_test(wrong_usage_is_named),
    };

    return run_with_daemon(tests, NULL);
}
