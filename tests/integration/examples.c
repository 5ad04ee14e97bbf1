/* Runs the programs in examples/ unchanged, and checks their output. */
#include "tests/integration/ctl.h"

#define PYTHON "/usr/bin/python3"

static void expect_success(const struct output *output, const char *words)
{
    assert_contains(output->text, words);
    assert_contains(output->text, test_backend());
    assert_int_equal(output->status, 0);
}

TEST(the_c_client_runs_its_own_kernel)
{
    struct output output;

    RUN(&output, build_path("examples/client"), build_path("kernels"));
    expect_success(&output, "2073600 of 2073600 pixels are right");
}

TEST(the_c_client_says_what_it_lacks)
{
    struct output output;

    RUN(&output, build_path("examples/client"), shared_daemon.folder);
    assert_contains(output.text, "No such file");
    assert_int_equal(output.status, 1);
}

TEST(the_python_client_needs_only_protobuf)
{
    struct output output;

    RUN(&output, PYTHON, "-c", "import google.protobuf");
    if (output.status != 0)
        skip();
    RUN(&output, PYTHON, build_path("examples/client.py"));
    expect_success(&output, "1000 of 1000 results are right");
}

TEST(three_processes_form_a_chain_that_a_recording_keeps)
{
    RUN(&printed, "bash", "-o", "pipefail", "-c",
        "\"$0\" camera | \"$0\" detector | \"$0\" planner", build_path("examples/pipeline"));
    assert_contains(printed.text, "all 20 frames are right");
    assert_int_equal(printed.status, 0);

    CTL(0, "record", "--last", "1min", "-o", scratch_path("robot.jsonl"));
    CTL(0, "report", scratch_path("robot.jsonl"), "-o", scratch_path("robot.html"), "--json");
    assert_string_equal(string_at("by_run.0.chains.0.queues.0"), "camera");
    assert_string_equal(string_at("by_run.0.chains.0.queues.2"), "planner");
    assert_int_equal(number_at("by_run.0.chains.0.passes"), 20);
    CTL(0, "replay", scratch_path("robot.jsonl"), "--simulate", "--json");
    assert_int_equal(number_at("runs.0.chains.0.passes"), 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_c_client_runs_its_own_kernel),
        cmocka_unit_test(the_c_client_says_what_it_lacks),
        cmocka_unit_test(the_python_client_needs_only_protobuf),
        cmocka_unit_test(three_processes_form_a_chain_that_a_recording_keeps),
    };

    return run_with_daemon(tests, NULL);
}
