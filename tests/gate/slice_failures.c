/* Where a time slice cannot be set, the context keeps its default and is paced tightly. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/gate/slice_rig.h"
#include "tests/integration/leasing.h"

static void assert_falls_back(struct gated_program *low, const char *reason)
{
    await_slice("low", DEFAULT_SLICE, reason);
    await_true(pacing_of(low) == TIGHTLY_PACED);
}

static void refuse_from_the_start(enum refusal refusal, const char *reason)
{
    struct gated_program *low;

    nvidiactl->refusal = refusal;
    JOINED("top", "--priority", "50");
    low = JOINED("low", NULL);
    assert_falls_back(low, reason);
    await_slice("top", DEFAULT_SLICE, reason);
    assert_string_equal(low->said, "");
}

TEST(the_call_fails)
{
    refuse_from_the_start(REFUSE_WITH_ERRNO, "refuses to read the time slice: Permission denied");
}

TEST(the_call_returns_a_status)
{
    refuse_from_the_start(REFUSE_WITH_STATUS, "refuses to read the time slice (status 0x1b)");
}

TEST(the_read_back_differs)
{
    refuse_from_the_start(REFUSE_SILENTLY, "has a time slice of 2048 us after it was given");
}

TEST(under_mps_the_driver_is_not_asked)
{
    setenv("DOUBLE_MPS", "1", true);
    refuse_from_the_start(REFUSE_NOTHING, "under MPS");
    assert_int_equal(nvidiactl->product_calls, 0);
}

TEST(the_driver_has_no_control_device)
{
    struct gated_program *low;

    JOINED("top", "--priority", "50");
    low = JOINED("low", "--", "env", "-u", NVIDIACTL_VARIABLE, build_path("tests/gate/program"));
    await_true(status_shows("low", DEFAULT_SLICE, "was not seen to give the context a time slice"));
    await_true(pacing_of(low) == TIGHTLY_PACED);
}

static void refuse_later(const struct gated_program *program, enum refusal refusal,
                         int calls_to_serve)
{
    nvidiactl->refused_pid = program->pid;
    nvidiactl->calls_before_refusal = calls_to_serve;
    nvidiactl->refusal = refusal;
}

TEST(the_driver_begins_to_refuse_when_a_rival_comes)
{
    struct gated_program *low = JOINED("low", NULL);

    await_slice("low", DEFAULT_SLICE, BECAUSE_UNRANKED);
    refuse_later(low, REFUSE_WITH_STATUS, 0);
    JOINED("top", "--priority", "50");
    assert_falls_back(low, "refuses to set the time slice");
}

TEST(groups_that_were_set_before_a_refusal_are_restored)
{
    struct gated_program *low = JOINED("low", NULL);

    await_slice("low", DEFAULT_SLICE, BECAUSE_UNRANKED);
    refuse_later(low, REFUSE_WITH_ERRNO, 4); /* two groups are set and read back */
    JOINED("top", "--priority", "50");
    await_true(status_shows("low", DEFAULT_SLICE, "refuses to set the time slice"));
    nvidiactl->refusal = REFUSE_NOTHING;
    assert_falls_back(low, "refuses to set the time slice");
}

TEST(a_short_slice_does_not_outlast_a_refusal_to_restore_the_default)
{
    struct pair pair = start_pair();

    refuse_later(pair.low, REFUSE_WITH_ERRNO, 0);
    assert_int_equal(program_finish(pair.top), 0);
    await_true(status_shows("low", DEFAULT_SLICE, "refuses to set the time slice"));
    nvidiactl->refusal = REFUSE_NOTHING;
    await_slice("low", DEFAULT_SLICE, "refuses to set the time slice");
}

TEST(a_process_has_the_default_while_it_has_a_second_context)
{
    struct pair pair = start_pair();

    ask(pair.low, "context new");
    assert_falls_back(pair.low, "more than one context");
    ask(pair.low, "context end");
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
}

/* The device aborts the program if the gate uses a handle of the old context. */
TEST(a_context_that_is_reset_gets_its_slice_again)
{
    struct pair pair = start_pair();

    for (int i = 0; i < 3; i++) {
        ask(pair.low, "reset 0 x10; plain 1; sync");
        await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    }
    assert_int_equal(program_finish(pair.low), 0);
}

/* The device aborts the child if the gate uses a handle of the parent. */
TEST(a_forked_child_leaves_its_parents_slice_alone)
{
    struct pair pair = start_pair();

    ask(pair.low, "fork");
    ask(pair.low, "plain 1; sync");
    assert_int_equal(queue_named("low")->pid, count_of(pair.low, "pid"));
    await_true(status_shows("low", DEFAULT_SLICE, "was not seen"));

    /* The child counts as a busy context without a slice, for a second after its job. */
    await_true(!queue_named("low")->pending && device_holds(pair.low->pid, 0, SHORT_SLICE));
    assert_int_equal(program_finish(pair.top), 0);
    await_true(device_holds(pair.low->pid, 0, DEFAULT_SLICE));
    ask(pair.low, "plain 1; sync");
    assert_int_equal(program_finish(pair.low), 0);
}

/* Requests that no gate would send */

#define REPORT(...)                                                                                \
    (&REQUEST(REPORT_CONTEXT, report_context, MESSAGE(ContextReport, context_report, __VA_ARGS__)))

static void assert_report_refused(int socket, Gpuarb__Request *request, int code, const char *words)
{
    const Gpuarb__Reply *reply = raw_call(socket, request, -1);

    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_ERROR);
    assert_int_equal(reply->error->code, code);
    assert_contains(reply->error->reason, words);
}

TEST(bad_reports_are_refused_and_change_nothing)
{
    static const int64_t bad_slices_ns[] = { INT64_MIN, -1, 1, 128 * USEC - 1, SEC + 1, INT64_MAX };
    struct session session = { .client = connect_to(&shared_daemon, 0) };
    int socket = raw_greet(&shared_daemon);

    open_queue(&session, LEASED(.name = "own"));
    for (size_t i = 0; i < ARRAY_SIZE(bad_slices_ns); i++)
        assert_report_refused(socket, REPORT(.device = "0", .time_slice_ns = bad_slices_ns[i]),
                              ERANGE, "never asks for such a time slice");
    assert_report_refused(socket, REPORT(.device = "2"), ENODEV, "2");
    assert_report_refused(socket, REPORT(.device = "GPU-nowhere"), ENODEV, "GPU-nowhere");
    assert_true(status_shows("own", DEFAULT_SLICE, "does not run under"));

    raw_send(socket, REPORT(.device = "0", .unsettable = "a bell\a"), -1);
    assert_report_refused(socket, REPORT(.device = "1"), EEXIST, "one device");
    assert_true(status_shows("own", DEFAULT_SLICE, "a bell"));
    assert_null(strchr(queue_named("own")->time_slice_reason, '\a'));

    close(socket);
    await_true(status_shows("own", DEFAULT_SLICE, "does not run under"));
    gpuarb_disconnect(session.client);
}

TEST(a_device_without_time_slices_takes_no_report)
{
    int socket;

    daemon_stop(&shared_daemon);
    setenv("GPUARB_TEST_BACKEND", "cpu", true);
    start_sliced_daemon(NULL);
    setenv("GPUARB_TEST_BACKEND", "cuda", true);
    socket = raw_greet(&shared_daemon);
    assert_report_refused(socket, REPORT(.device = "0"), ENOTSUP, "has no time slices");
    close(socket);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SLICED_TEST(the_call_fails),
        SLICED_TEST(the_call_returns_a_status),
        SLICED_TEST(the_read_back_differs),
        SLICED_TEST(under_mps_the_driver_is_not_asked),
        SLICED_TEST(the_driver_has_no_control_device),
        SLICED_TEST(the_driver_begins_to_refuse_when_a_rival_comes),
        SLICED_TEST(groups_that_were_set_before_a_refusal_are_restored),
        SLICED_TEST(a_short_slice_does_not_outlast_a_refusal_to_restore_the_default),
        SLICED_TEST(a_process_has_the_default_while_it_has_a_second_context),
        SLICED_TEST(a_context_that_is_reset_gets_its_slice_again),
        SLICED_TEST(a_forked_child_leaves_its_parents_slice_alone),
        SLICED_TEST(bad_reports_are_refused_and_change_nothing),
        SLICED_TEST(a_device_without_time_slices_takes_no_report),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
