/* The time slices of gpuarbd's own workers. */
#include <signal.h>
#include <stdlib.h>

#include "tests/gate/slice_rig.h"
#include "tests/integration/session.h"

static void run_noop(void *session)
{
    run(session, STEPS(NOOP));
}

/* The client has a worker to itself, and has run a job in it. */
static struct session open_hosted(const struct gpuarb_contract *contract)
{
    struct session session = { .client = connect_to(&shared_daemon, GPUARB_ISOLATED) };

    session.queue = open_queue(&session, contract);
    run_noop(&session);
    return session;
}

static pid_t worker_of(const struct session *session)
{
    return (pid_t)worker_status(&shared_daemon, session->queue)->pid;
}

TEST(workers_get_slices_as_programs_do)
{
    struct session low = open_hosted(CONTRACT(.name = "low")), top;

    await_slice("low", DEFAULT_SLICE, BECAUSE_UNRANKED);
    top = open_hosted(CONTRACT(.name = "top", .priority = 50));
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    await_slice("top", ANY_LONG_SLICE, BECAUSE_TOP);
    expect(&low, submit_spins(&low, low.queue, 10, MSEC), GPUARB_OK);

    JOINED("program", "--priority", "60");
    await_slice("program", ANY_LONG_SLICE, BECAUSE_TOP);
    await_slice("top", SHORT_SLICE, BECAUSE_BELOW);
    gpuarb_disconnect(top.client);
    gpuarb_disconnect(low.client);
}

TEST(a_worker_gets_the_default_back_when_its_rival_exits)
{
    struct session low = open_hosted(CONTRACT(.name = "low"));
    struct gated_program *top = JOINED("top", "--priority", "50");

    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    assert_int_equal(program_finish(top), 0);
    await_slice("low", DEFAULT_SLICE, BECAUSE_UNRANKED);
    gpuarb_disconnect(low.client);
}

TEST(queues_of_one_worker_give_it_no_slice)
{
    struct session session = open_hosted(CONTRACT(.name = "low"));

    session.queue = open_queue(&session, CONTRACT(.name = "top", .priority = 50));
    run_noop(&session);
    await_slice("low", DEFAULT_SLICE, BECAUSE_UNRANKED);
    await_slice("top", DEFAULT_SLICE, BECAUSE_UNRANKED);
    gpuarb_disconnect(session.client);
}

TEST(a_restarted_worker_gets_its_slice_again)
{
    struct session low = open_hosted(CONTRACT(.name = "low"));
    pid_t first = worker_of(&low);

    JOINED("top", "--priority", "50");
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    assert_true(first > 0);
    kill(first, SIGKILL);
    await_true(worker_status(&shared_daemon, low.queue)->restarts == 1);
    run_noop(&low);
    assert_int_not_equal(worker_of(&low), first);
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    gpuarb_disconnect(low.client);
}

static void assert_worker_has_no_slice(const char *reason)
{
    struct session low = open_hosted(CONTRACT(.name = "low"));

    JOINED("top", "--priority", "50");
    await_slice("low", DEFAULT_SLICE, reason);
    run_noop(&low);
    assert_int_equal(worker_status(&shared_daemon, low.queue)->restarts, 0);
    gpuarb_disconnect(low.client);
}

TEST(a_worker_that_the_driver_refuses_still_runs_jobs)
{
    nvidiactl->refusal = REFUSE_WITH_STATUS;
    assert_worker_has_no_slice("refuses to read the time slice");
}

TEST(a_worker_checks_the_slice_that_it_has_set)
{
    nvidiactl->refusal = REFUSE_SILENTLY;
    assert_worker_has_no_slice("has a time slice of 2048 us after it was given 128");
}

TEST(a_worker_under_mps_does_not_ask_the_driver)
{
    daemon_stop(&shared_daemon);
    setenv("DOUBLE_MPS", "1", true);
    start_sliced_daemon("{}");
    assert_worker_has_no_slice("under MPS");
    assert_int_equal(nvidiactl->product_calls, 0);
}

TEST(a_worker_at_the_top_preloads_for_a_periodic_queue)
{
    const int64_t period_ns = 100 * MSEC;
    struct session camera =
        open_hosted(CONTRACT(.name = "camera", .priority = 50, .period_ns = period_ns));

    JOINED("low", NULL);
    await_true(preloads_after(run_noop, &camera, worker_of(&camera), period_ns));
    gpuarb_disconnect(camera.client);
}

TEST(each_context_counts_against_device_memory)
{
    struct session first, second = { 0 };

    daemon_stop(&shared_daemon);
    start_sliced_daemon("{\"limits\": {\"device_memory\": \"200MiB\"}}");
    first = open_hosted(NULL); /* 160 MiB, for the double's 40 SMs */
    second.client = connect_to(&shared_daemon, GPUARB_ISOLATED);
    assert_refused(try_queue(second.client, NULL), -EDQUOT, "device_memory");
    assert_contains(gpuarb_error(), "GPUARB_CONTEXT");

    /* The first worker is now unused, and gives way. */
    assert_ok(gpuarb_queue_close(first.client, first.queue));
    await_true(try_queue(second.client, NULL) == 0);
    gpuarb_disconnect(first.client);
    gpuarb_disconnect(second.client);
}

TEST(disjoint_cus_in_two_contexts_get_a_warning)
{
    struct gpuarb_granted granted = { .size = sizeof(granted) };
    gpuarb_client *clients[3];
    gpuarb_queue queue;

    daemon_stop(&shared_daemon);
    setenv("DOUBLE_SM_GROUP", "8", true);
    start_sliced_daemon("{}");
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        bool apart = i == ARRAY_SIZE(clients) - 1;

        clients[i] = connect_to(&shared_daemon, apart ? GPUARB_ISOLATED : 0);
        assert_ok(gpuarb_queue_open(clients[i], CONTRACT(.cus = 8), &queue, &granted));
        assert_int_equal(strstr(granted.warning, "GPUARB_CONTEXT") != NULL, apart);
    }
    unsetenv("DOUBLE_SM_GROUP");
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        gpuarb_disconnect(clients[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SLICED_TEST(workers_get_slices_as_programs_do),
        SLICED_TEST(a_worker_gets_the_default_back_when_its_rival_exits),
        SLICED_TEST(queues_of_one_worker_give_it_no_slice),
        SLICED_TEST(a_restarted_worker_gets_its_slice_again),
        SLICED_TEST(a_worker_that_the_driver_refuses_still_runs_jobs),
        SLICED_TEST(a_worker_checks_the_slice_that_it_has_set),
        SLICED_TEST(a_worker_under_mps_does_not_ask_the_driver),
        SLICED_TEST(a_worker_at_the_top_preloads_for_a_periodic_queue),
        SLICED_TEST(each_context_counts_against_device_memory),
        SLICED_TEST(disjoint_cus_in_two_contexts_get_a_warning),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
