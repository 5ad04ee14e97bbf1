/*
 * Runs AMD's own tests of hipRAND under the gate. The stand-in skips their kernels, so the tests
 * that check random numbers fail with or without the gate, and only the two outcomes are compared.
 */
#include <unistd.h>

#include "tests/gate/rig.h"
#include "tests/hip/log.h"
#include "tests/integration/ctl.h"

/* The shell adds the stand-in behind the gate, if the gate is there. */
static const char with_standin[] =
    "export LD_LIBRARY_PATH=\"$(echo \"$HIP_7\"/usr/lib/*-linux-gnu)\" STANDIN_IGNORE=kernels; "
    "LD_PRELOAD=\"$LD_PRELOAD $GPUARB_HIP_LIBRARY\" exec \"$0\" --gtest_print_time=0 "
    "--gtest_filter='*/0:*/5' >\"$1\" 2>&1";

static char program[PATH_MAX];

/* Returns a report's verdicts and the gate's messages. The caller frees them. */
static char *verdicts_in(const char *report)
{
    RUN(&printed, "/bin/grep", "-E", "^(gpuarb|\\[ +(OK|FAILED|PASSED) +\\])", report);
    return strdup(printed.text);
}

TEST(hiprands_tests_are_held_by_the_gate_and_end_the_same)
{
    const char *report = scratch_path("report");
    struct gated_program *gated;
    char *alone, *under_gate, tenant[32];
    unsigned kernels;

    if (access(program, X_OK) < 0)
        skip();
    RUN(&printed, "/bin/sh", "-c", with_standin, program, report);
    alone = verdicts_in(report);
    kernels = count_events("skip");
    assert_contains(alone, "[       OK ]");
    assert_true(kernels > 10);

    /* A tenant can be paused only once it has connected. */
    ask(PROGRAM("first", "--", build_path("tests/hip7-program"),
                build_path("kernels/builtin.hipfb")),
        "module");
    snprintf(tenant, sizeof(tenant), "uid:%u", getuid());
    CTL(0, "pause", "--tenant", tenant);
    gated = PROGRAM("hiprand", "--strict", "--memory", "8GiB", "--", "sh", "-c", with_standin,
                    program, report);
    await_true(queue_named("hiprand") && queue_named("hiprand")->pending > 0);
    assert_int_equal(count_events("skip"), kernels);
    CTL(0, "resume", "--tenant", tenant);
    program_finish(gated);

    under_gate = verdicts_in(report);
    assert_string_equal(under_gate, alone);
    assert_int_equal(count_events("skip"), 2 * kernels);
    free(alone);
    free(under_gate);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(hiprands_tests_are_held_by_the_gate_and_end_the_same),
    };

    snprintf(program, sizeof(program), "%s/usr/libexec/rocm/libhiprand1-tests/test_hiprand_api",
             getenv("HIP_7"));
    hardware_log_begin();
    return run_with_daemon(tests, NULL);
}
