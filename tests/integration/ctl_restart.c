/* `gpuarbctl restart`, with a daemon that was started by hand. tests/vm has the service. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/integration/ctl.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    VISITOR = 61001,
};

/* The harness returns once the daemon listens, which can be before its log says so. */
static unsigned starts(void)
{
    await_true(times_logged(&shared_daemon, "listening on"));
    return times_logged(&shared_daemon, "listening on");
}

static const Gpuarb__PendingRestart *pending(void)
{
    return daemon_status(&shared_daemon)->restart;
}

static gpuarb_client *connect_with_buffer(gpuarb_queue *queue, gpuarb_buffer *buffer)
{
    gpuarb_client *client = connect_to(&shared_daemon, 0);
    struct session session = { .client = client };

    *queue = session.queue = open_queue(&session, CONTRACT(.name = "holder"));
    *buffer = device_buffer(&session, MIB);
    return client;
}

TEST(an_idle_daemon_restarts_at_once_and_keeps_its_socket)
{
    unsigned before = starts();
    struct stat first, second;

    assert_int_equal(stat(shared_daemon.socket, &first), 0);
    CTL(0, "restart", "--when-idle");
    assert_string_equal(printed.text, "gpuarbd has restarted.\n");
    CTL(0, "restart", "--json");
    assert_true(cJSON_IsTrue(value_at("restarted")));
    await_true(starts() == before + 2);
    assert_int_equal(stat(shared_daemon.socket, &second), 0);
    assert_memory_equal(&first.st_ctim, &second.st_ctim, sizeof(first.st_ctim));
}

TEST(a_buffer_delays_it_while_the_daemon_serves_on)
{
    unsigned before = starts();
    struct session holder = { 0 }, newcomer;
    gpuarb_buffer buffer;

    holder.client = connect_with_buffer(&holder.queue, &buffer);
    CTL(0, "restart", "--when-idle");
    assert_contains(printed.text, "DELAYED BY");
    CTL(0, "status", "--json");
    assert_int_equal(number_at("restart.delayed_by.0.pid"), getpid());
    assert_int_equal(number_at("restart.delayed_by.0.buffers"), 1);
    assert_true(cJSON_IsNull(value_at("restart.left_ns")));

    session_open(&newcomer, &shared_daemon, 0);
    assert_working(&newcomer);
    session_close(&newcomer);
    run(&holder, STEPS(NOOP));
    assert_int_equal(starts(), before);

    assert_ok(gpuarb_buffer_free(holder.client, buffer));
    await_true(starts() == before + 1);
    assert_null(pending());
    gpuarb_disconnect(holder.client);
}

TEST(after_the_timeout_accepted_jobs_end_and_new_ones_are_refused)
{
    unsigned before = starts();
    struct session session;
    gpuarb_job job, refused;

    session_open(&session, &shared_daemon, 0);
    job = start_blocker(&session, session.queue, 0);
    CTL(0, "restart", "--when-idle", "--timeout", "1h");
    assert_contains(printed.text, ", or in ");
    CTL(0, "restart", "--when-idle", "--json");
    assert_true(number_at("restart.left_ns") > 3000 * SEC);
    assert_int_equal(number_at("restart.delayed_by.0.jobs"), 1);

    CTL(0, "restart", "--when-idle", "--timeout", "500ms");
    await_true(gpuarb_submit(session.client, session.queue, STEPS(NOOP), NULL, &refused) ==
               -ESHUTDOWN);
    release_blocker(&session, 0);
    expect(&session, job, GPUARB_OK);
    await_true(starts() == before + 1);
    gpuarb_disconnect(session.client);
}

TEST(a_configuration_that_would_stop_the_next_daemon_stops_the_restart)
{
    char *good = read_file(shared_daemon.config, NULL);
    unsigned before = starts();
    gpuarb_buffer buffer;
    gpuarb_queue queue;
    gpuarb_client *client = connect_with_buffer(&queue, &buffer);

    CTL(0, "restart", "--when-idle");
    rewrite_config(&shared_daemon, "{\"polcy\": 1}");
    sleep_until(clock_now() + SEC); /* for this long, the daemon trusts its last check */
    gpuarb_disconnect(client);
    await_true(times_logged(&shared_daemon, "not restarting"));
    assert_null(pending());
    CTL(1, "restart");
    assert_contains(printed.text, "polcy");
    assert_int_equal(starts(), before);
    rewrite_config(&shared_daemon, good);
    free(good);
}

TEST(it_can_be_cancelled_and_its_options_are_checked)
{
    CTL(0, "restart", "--when-idle");
    CTL(0, "restart", "--cancel");
    assert_null(pending());
    CTL(1, "restart", "--cancel");
    assert_contains(printed.text, "no restart is pending");
    CTL(2, "restart", "--timeout", "1s");
    CTL(2, "restart", "--when-idle", "--timeout", "soon");
    assert_working(me);
}

TEST(another_user_can_neither_ask_nor_see_who_delays_it)
{
    Gpuarb__Request *restart = &REQUEST(RESTART, restart, MESSAGE(Restart, restart, .cancel = 1));
    const Gpuarb__PendingRestart *seen;
    int visitor;

    if (geteuid() != 0 || seteuid(VISITOR) < 0)
        skip();
    visitor = raw_greet(&shared_daemon);
    assert_int_equal(seteuid(0), 0);
    CTL(0, "restart", "--when-idle");
    assert_contains(raw_call(visitor, restart, -1)->error->reason, "only an administrator");
    seen = raw_call(visitor, &REQUEST(STATUS, status, EMPTY), -1)->status->restart;
    assert_int_equal(seen->clients, 1);
    assert_int_equal(seen->n_delays, 0);
    close(visitor);
    CTL(0, "restart", "--cancel");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_idle_daemon_restarts_at_once_and_keeps_its_socket),
        cmocka_unit_test(a_buffer_delays_it_while_the_daemon_serves_on),
        cmocka_unit_test(after_the_timeout_accepted_jobs_end_and_new_ones_are_refused),
        cmocka_unit_test(a_configuration_that_would_stop_the_next_daemon_stops_the_restart),
        SESSION_TEST(it_can_be_cancelled_and_its_options_are_checked),
        SESSION_TEST(another_user_can_neither_ask_nor_see_who_delays_it),
    };

    return run_on_cpu(tests, NULL);
}
