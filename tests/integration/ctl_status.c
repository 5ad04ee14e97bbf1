/* gpuarbctl's arguments, and its status command. */
#include "tests/integration/ctl.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

TEST(help_and_version_are_printed)
{
    CTL(0, "--help");
    assert_contains(printed.text, "replay TRACE");
    CTL(0, "replay", "--help");
    assert_contains(printed.text, "--policy LIST");
    assert_contains(printed.text, "Examples:");
    CTL(0, "--version");
    assert_string_equal(printed.text, "gpuarbctl " GPUARB_VERSION "\n");
}

TEST(wrong_usage_is_named)
{
    CTL(2, "--json");
    assert_contains(printed.text, "Usage:");
    CTL(2, "stauts");
    assert_contains(printed.text, "did you mean status?");
    CTL(2, "status", "--jsno");
    assert_contains(printed.text, "did you mean --json?");
    CTL(2, "status", "extra");
    assert_contains(printed.text, "unexpected argument \"extra\"");
    CTL(2, "status", "--socket", "--json");
    assert_contains(printed.text, "--socket needs a value");
    CTL(2, "status", "--json=yes");
    assert_contains(printed.text, "--json takes no value");
    CTL(0, "run", "--json", "--", "true");
    assert_contains(printed.text, "run ignores --json");
}

TEST(options_are_accepted_only_in_full)
{
    CTL(2, "status", "--jso");
    assert_contains(printed.text, "unknown option \"--jso\": did you mean --json?");
    CTL(2, "status", "-help");
    assert_contains(printed.text, "did you mean --help?");
    CTL(2, "metrics", "-output", scratch_path("metrics"));
    assert_contains(printed.text, "did you mean --output?");
    CTL(2, "status", "--", "--json");
    assert_contains(printed.text, "unexpected argument \"--json\"");
}

TEST(an_absent_daemon_is_named)
{
    CTL(1, "--socket", scratch_path("nobody"), "status");
    assert_contains(printed.text, scratch_path("nobody"));
}

TEST(status_shows_what_was_asked_granted_and_done)
{
    uint32_t granule = me->device.cu_granule;
    gpuarb_queue queue = open_queue(
        me, CONTRACT(.name = "camera", .priority = 50, .cus = granule ? 1 : 0, .deadline_ns = 1));

    device_buffer(me, 64 * MIB);
    expect(me, submit(me, queue, STEPS(NOOP), NULL), GPUARB_LATE);
    expect(me, submit(me, queue, STEPS(NOOP), OPTIONS(.deadline_ns = 3600 * SEC)), GPUARB_OK);

    CTL(0, "status", "--json");
    assert_int_equal(number_at("pid"), shared_daemon.pid);
    assert_string_equal(string_at("devices.0.backend"), test_backend());
    assert_string_equal(string_at("workers.0.state"), "ready");
    assert_int_equal(number_at("workers.0.used_bytes"), 64 * MIB);
    assert_true(cJSON_IsNull(value_at("queues.0.wait.p50_ns")));
    assert_string_equal(string_at("queues.1.name"), "camera");
    assert_int_equal(number_at("queues.1.asked.priority"), 50);
    assert_in_range(number_at("queues.1.granted.cus"), granule ? granule : me->device.cus,
                    granule ? 8 * granule : me->device.cus); /* AMD gives each die one */
    assert_int_equal(number_at("queues.1.id"), queue.id);
    assert_true(cJSON_IsNull(value_at("queues.1.asked.budget_ns")));
    assert_true(cJSON_IsNull(value_at("queues.1.stopped")));
    assert_int_equal(number_at("queues.1.jobs"), 2);
    assert_int_equal(number_at("queues.1.misses"), 1);
    assert_true(number_at("queues.1.gpu.p99_ns") >= number_at("queues.1.gpu.p50_ns"));

    CTL(0, "status");
    assert_contains(printed.text, "\ncamera ");
    assert_contains(printed.text, "64.0 MiB");
    assert_contains(printed.text, " GRANTED ");
}

TEST(status_says_whether_a_queue_is_preempted_or_paced)
{
    bool has_slices = backend_is("cuda");

    CTL(0, "status", "--json");
    assert_int_equal(cJSON_IsNull(value_at("devices.0.no_preemption")), has_slices);
    assert_true(cJSON_IsNull(value_at("queues.0.time_slice_ns"))); /* it has no rival */
    assert_true((has_slices ? cJSON_IsFalse : cJSON_IsNull)(value_at("queues.0.preemptible")));
    assert_int_equal(cJSON_IsString(value_at("queues.0.time_slice_reason")), has_slices);

    CTL(0, "status");
    assert_int_equal(strstr(printed.text, " default  pacing ") != NULL, has_slices);
    assert_int_equal(strstr(printed.text, "paced instead") != NULL, backend_is("hip"));
}

#define SPIN(ns) GPUARB_LAUNCH(.kernel = "spin", .block = { 1 }, ARGS(VALUE(uint64_t, ns)))

/* A launch's length is known from the earlier ones of its kind. */
static void run_long_launches(gpuarb_queue queue)
{
    await_true((expect(me, submit(me, queue, STEPS(SPIN(20 * MSEC)), NULL), GPUARB_OK),
                queue_status(&shared_daemon, queue)->longest_launch_ns > 10 * MSEC));
}

TEST(a_long_launch_is_noted_only_beside_a_reservation)
{
    gpuarb_queue camera;

    run_long_launches(me->queue);
    CTL(0, "status", "--json");
    assert_int_equal(number_at("max_blocking_ns"), MSEC);
    assert_true(number_at("queues.0.longest_launch_ns") > 10 * MSEC);
    assert_true(number_at("queues.0.used_ns") > 10 * MSEC);
    assert_true(cJSON_IsNull(value_at("queues.0.note")));

    camera = open_queue(me, CONTRACT(.name = "camera", .period_ns = 60 * SEC, .budget_ns = MSEC));
    run_long_launches(camera);
    CTL(0, "status", "--json");
    assert_contains(string_at("queues.0.note"), "reservation of camera");
    assert_true(number_at("queues.1.longest_launch_ns") > 10 * MSEC);
    assert_true(cJSON_IsNull(value_at("queues.1.note"))); /* it cannot block itself */
    CTL(0, "status");
    assert_contains(printed.text, "over max_blocking (1.00 ms)");
    assert_contains(printed.text, " BUDGET ");
}

TEST(overruns_are_counted)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.period_ns = 60 * SEC, .budget_ns = MSEC));
    const struct gpuarb_step spin = SPIN(5 * MSEC);

    expect(me, submit(me, queue, STEPS(spin, spin, spin, spin, spin, spin), NULL), GPUARB_OK);
    CTL(0, "status", "--json");
    assert_int_equal(number_at("queues.0.overruns"), 0);
    assert_int_equal(number_at("queues.1.overruns"), 1);
    CTL(0, "status");
    assert_contains(printed.text, " OVERRUNS ");
}

static bool is_capped(void)
{
    CTL(0, "status", "--json");
    return cJSON_IsString(value_at("queues.1.stopped")) &&
           strcmp(string_at("queues.1.stopped"), "capped") == 0;
}

TEST(a_queue_that_waits_for_its_cap_says_so)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.cap = 1));

    for (int i = 0; i < 50; i++)
        submit(me, queue, STEPS(SPIN(20 * MSEC)), NULL);
    await_true(is_capped());
}

TEST(a_status_of_many_packets_is_whole)
{
    char name[64];

    for (int i = 0; i < 1000; i++) {
        snprintf(name, sizeof(name), "%060d", i);
        open_queue(me, CONTRACT(.name = name));
    }
    assert_true(gpuarb__status__get_packed_size(daemon_status(&shared_daemon)) > 64 * KIB);
    RUN(&printed, "sh", "-c", "\"$0\" status | grep -c ^0000", build_path("bin/gpuarbctl"));
    /* Each queue is in two tables, and on NVIDIA in the table of time slices too. */
    assert_string_equal(printed.text, backend_is("cuda") ? "3000\n" : "2000\n");
}

TEST(a_full_disk_is_a_failure)
{
    RUN(&printed, "sh", "-c", "\"$0\" status >/dev/full", build_path("bin/gpuarbctl"));
    assert_int_equal(printed.status, 1);
    assert_contains(printed.text, "cannot write the output");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_and_version_are_printed),
        cmocka_unit_test(wrong_usage_is_named),
        cmocka_unit_test(options_are_accepted_only_in_full),
        cmocka_unit_test(an_absent_daemon_is_named),
        SESSION_TEST(status_shows_what_was_asked_granted_and_done),
        SESSION_TEST(status_says_whether_a_queue_is_preempted_or_paced),
        SESSION_TEST(a_long_launch_is_noted_only_beside_a_reservation),
        SESSION_TEST(overruns_are_counted),
        SESSION_TEST(a_queue_that_waits_for_its_cap_says_so),
        SESSION_TEST(a_status_of_many_packets_is_whole),
        cmocka_unit_test(a_full_disk_is_a_failure),
    };

    return run_with_daemon(tests, NULL);
}
