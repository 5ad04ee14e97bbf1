/* The daemon as a service: reloading, draining, logging, and what it tells a service manager. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/packet.h"
#include "tests/integration/ctl.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

#define CONFIG(more) "{\"cpu\": {\"cus\": 4}" more "}"

enum {
    GUEST_UID = 60002
};

static int restore_config(void **state)
{
    rewrite_config(&shared_daemon, CONFIG(""));
    CTL(0, "reload");
    return session_teardown(state);
}

TEST(a_reload_binds_clients_that_are_connected)
{
    rewrite_config(&shared_daemon, CONFIG(", \"limits\": {\"queues\": 1}"));
    CTL(0, "reload");
    assert_contains(printed.text, shared_daemon.config);
    assert_refused(try_queue(me->client, CONTRACT(.priority = 0)), -EDQUOT, "1 queues");
    assert_working(me);
}

TEST(a_reload_changes_what_a_connected_user_may_ask_for)
{
    struct session guest = connect_as(GUEST_UID);

    assert_refused(try_queue(guest.client, CONTRACT(.priority = 5)), -EPERM, "priority");
    rewrite_config(&shared_daemon, CONFIG(", \"rules\": [{\"user\": 60002, \"max_priority\": 5}]"));
    CTL(0, "reload");
    assert_ok(try_queue(guest.client, CONTRACT(.priority = 5)));
    gpuarb_disconnect(guest.client);
}

TEST(a_mistake_is_reported_and_the_old_configuration_stays)
{
    rewrite_config(&shared_daemon, CONFIG(", \"limits\": {\"queues\": 1}"));
    assert_int_equal(kill(shared_daemon.pid, SIGHUP), 0);
    await_true(try_queue(me->client, CONTRACT(.priority = 0)) == -EDQUOT);

    rewrite_config(&shared_daemon, "{\n\"limits\": }");
    CTL(1, "reload");
    assert_contains(printed.text, "config.json:2");
    await_true(times_logged(&shared_daemon, "keeping the old configuration") == 1);
    assert_refused(try_queue(me->client, CONTRACT(.priority = 0)), -EDQUOT, "1 queues");
}

TEST(a_size_that_lacks_its_unit_loads_with_a_warning)
{
    static const char warning[] = "\"device_memory\" has no unit, so it means 24 bytes";

    rewrite_config(&shared_daemon, CONFIG(", \"limits\": {\"device_memory\": 24}"));
    CTL(0, "reload");
    assert_contains(printed.text, warning);
    await_true(times_logged(&shared_daemon, warning) == 1);
    CTL(0, "reload", "--json");
    assert_contains(string_at("warnings.0"), warning);
    RUN(&printed, build_path("bin/gpuarbd"), "--check-config", shared_daemon.config);
    assert_contains(printed.text, warning);
    assert_contains(printed.text, ": ok");
}

TEST(a_reload_names_what_waits_for_a_restart)
{
    rewrite_config(&shared_daemon, CONFIG(", \"max_blocking\": \"7ms\""));
    CTL(0, "reload", "--json");
    assert_string_equal(string_at("deferred.0"), "max_blocking");
    assert_int_equal(cJSON_GetArraySize(value_at("deferred")), 1);
    assert_int_equal(daemon_status(&shared_daemon)->max_blocking_ns, MSEC);
}

static const Gpuarb__Reply *ask_to_reload(int socket)
{
    return raw_call(socket, &REQUEST(RELOAD, reload, EMPTY), -1);
}

TEST(other_users_may_not_reload)
{
    int socket;

    if (geteuid() != 0)
        skip();
    assert_int_equal(seteuid(GUEST_UID), 0);
    socket = raw_greet(&shared_daemon);
    assert_int_equal(seteuid(0), 0);
    assert_int_equal(ask_to_reload(socket)->error->code, EPERM);
    close(socket);
}

TEST(signals_go_to_the_event_loop_alone)
{
    struct daemon fresh; /* a reload starts libuv's threads, whose masks we cannot set */

    daemon_start(&fresh, NULL);
    await_true(count_threads_taking_signals(fresh.pid) == 1);
    daemon_stop(&fresh);
}

TEST(a_line_that_comes_too_often_is_left_out)
{
    struct daemon daemon;
    int socket;

    daemon_start(&daemon, NULL);
    socket = raw_greet(&daemon);
    for (int i = 0; i < 250; i++)
        assert_int_equal(ask_to_reload(socket)->body_case, GPUARB__REPLY__BODY_RELOADED);
    await_true(times_logged(&daemon, "comes too often") > 0);
    assert_in_range(times_logged(&daemon, "reloaded"), 100, 249);
    close(socket);
    daemon_stop(&daemon);
}

static void begin_to_stop(const struct daemon *daemon)
{
    assert_int_equal(kill(daemon->pid, SIGTERM), 0);
    await_true(access(daemon->socket, F_OK) < 0);
}

TEST(a_stop_finishes_accepted_jobs_and_refuses_new_ones)
{
    struct session session;
    struct daemon daemon;
    gpuarb_job running, waiting;

    daemon_start(&daemon, NULL);
    session_open(&session, &daemon, 0);
    running = start_blocker(&session, session.queue, 0);
    waiting = submit(&session, session.queue, STEPS(NOOP), NULL);
    begin_to_stop(&daemon);
    assert_refused(gpuarb_submit(session.client, session.queue, STEPS(NOOP), NULL, NULL),
                   -ESHUTDOWN, "stopping");
    release_blocker(&session, 0);
    expect(&session, running, GPUARB_OK);
    expect(&session, waiting, GPUARB_OK);
    daemon_await_stop(&daemon);
    gpuarb_disconnect(session.client);
}

TEST(a_stop_leaves_the_socket_of_another_daemon_at_the_same_path)
{
    struct daemon old, successor;

    daemon_start(&old, NULL);
    daemon_start(&successor, NULL);
    assert_int_equal(rename(successor.socket, old.socket), 0);
    assert_int_equal(kill(old.pid, SIGTERM), 0);
    assert_int_equal(waitid(P_PID, (id_t)old.pid, &(siginfo_t){ 0 }, WEXITED | WNOWAIT), 0);
    CTL(0, "status", "--json", "--socket", old.socket);
    assert_int_equal(number_at("pid"), successor.pid);

    assert_int_equal(rename(old.socket, successor.socket), 0);
    daemon_await_stop(&old);
    daemon_stop(&successor);
}

static void stop_with_a_paused_job(const char *config, int second_signal)
{
    struct session session;
    struct daemon daemon;

    daemon_start(&daemon, config);
    session_open(&session, &daemon, 0);
    session.queue = open_queue(&session, CONTRACT(.name = "stuck"));
    CTL(0, "pause", "stuck", "--socket", daemon.socket);
    submit(&session, session.queue, STEPS(NOOP), NULL);
    begin_to_stop(&daemon);
    assert_int_equal(kill(daemon.pid, second_signal), 0);
    daemon_await_stop(&daemon);
    gpuarb_disconnect(session.client);
}

TEST(a_stop_waits_only_until_its_timeout_or_a_second_signal)
{
    stop_with_a_paused_job(CONFIG(", \"stop_timeout\": \"20ms\""), 0);
    stop_with_a_paused_job(CONFIG(", \"stop_timeout\": \"60min\""), SIGTERM);
}

static void assert_locks_refused(const char *config, const char *words)
{
    rewrite_config(&shared_daemon, config);
    RUN(&printed, build_path("bin/gpuarbd"), "--backend", "cpu", "--config", shared_daemon.config,
        "--socket", scratch_path("unused"));
    rewrite_config(&shared_daemon, CONFIG(""));
    assert_int_equal(printed.status, 1);
    assert_contains(printed.text, words);
    assert_int_equal(access(scratch_path("unused"), F_OK), -1);
}

TEST(locks_that_cannot_be_served_are_refused_at_the_start)
{
    assert_locks_refused(CONFIG(", \"locks\": [{}, {}, {}, {}, {}]"), "only 4");
    assert_locks_refused(CONFIG(", \"locks\": [{\"cu_mask\": \"x\"}]"), "locks[0]");
    assert_locks_refused(CONFIG(", \"locks\": [{}, {\"device\": \"7\"}]"), "locks[1]");
    assert_locks_refused(CONFIG(", \"locks\": [{\"cu_mask\": \"2-4\"}]"), "only 4 CUs");
    assert_locks_refused(CONFIG(", \"locks\": [{}, {\"cu_mask\": \"1\"}]"), "with lock 0");
}

static int bound_socket(int type, const char *path)
{
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;
    struct reason why;

    assert_int_equal(socket_address(&address, path, &why), 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        fail_msg("cannot bind %s", path);
    return fd;
}

/* The test plays a daemon that has bound its socket, and has yet to listen. */
TEST(a_daemon_leaves_the_socket_of_one_that_is_still_starting)
{
    int lock = open(scratch_path("contested.lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int first = bound_socket(SOCK_SEQPACKET, scratch_path("contested")), client;

    assert_int_equal(flock(lock, LOCK_EX), 0);
    RUN(&printed, build_path("bin/gpuarbd"), "--backend", "cpu", "--config", shared_daemon.config,
        "--socket", scratch_path("contested"));
    assert_int_equal(printed.status, 1);
    assert_contains(printed.text, "another daemon is starting");
    assert_int_equal(listen(first, 1), 0);
    client = socket_connect(scratch_path("contested"), &(struct reason){ "" });
    assert_true(client >= 0);
    close(client);
    close(first);
    close(lock);
}

/* Starts the daemon as systemd does, with a passed socket, a notify socket and a watchdog. */
static pid_t start_supervised(int listener, const char *notify_path, int log)
{
    pid_t pid = fork_dependant(SIGKILL);
    char own_pid[16];

    if (pid != 0)
        return pid;
    snprintf(own_pid, sizeof(own_pid), "%d", getpid());
    setenv("LISTEN_PID", own_pid, 1);
    setenv("LISTEN_FDS", "1", 1);
    setenv("NOTIFY_SOCKET", notify_path, 1);
    setenv("WATCHDOG_USEC", "300000", 1);
    dup2(log, STDERR_FILENO);
    dup2(listener, 3);
    fcntl(3, F_SETFD, 0);
    execl(build_path("bin/gpuarbd"), "gpuarbd", "--backend", "cpu", "--config",
          shared_daemon.config, NULL);
    _exit(127);
}

static void await_notification(int fd, const char *words)
{
    int64_t until = clock_now() + TIMEOUT_NS;
    char text[512];

    do {
        if (clock_now() > until || packet_wait(fd, POLLIN, until) < 0)
            fail_msg("the daemon never said %s", words);
        memset(text, 0, sizeof(text));
        assert_true(recv(fd, text, sizeof(text) - 1, 0) > 0);
    } while (!strstr(text, words));
}

static int full_pipe(int ends[2])
{
    assert_int_equal(pipe2(ends, O_CLOEXEC | O_NONBLOCK), 0);
    while (write(ends[1], "unread\n", 8) > 0)
        continue;
    assert_int_equal(fcntl(ends[1], F_SETFL, 0), 0);
    return ends[1];
}

TEST(gpuarbd_serves_a_passed_socket_and_reports_its_state_while_its_log_is_stuck)
{
    int notify_socket = bound_socket(SOCK_DGRAM, scratch_path("notify"));
    int listener = bound_socket(SOCK_SEQPACKET, scratch_path("passed"));
    int log[2];
    pid_t pid;

    assert_int_equal(listen(listener, 4), 0);
    pid = start_supervised(listener, scratch_path("notify"), full_pipe(log));
    await_notification(notify_socket, "READY=1\nSTATUS=Serving");
    await_notification(notify_socket, "WATCHDOG=1");

    CTL(0, "reload", "--socket", scratch_path("passed"));
    await_notification(notify_socket, "RELOADING=1");
    await_notification(notify_socket, "READY=1");

    assert_int_equal(kill(pid, SIGTERM), 0);
    await_notification(notify_socket, "STOPPING=1");
    close(log[0]);
    assert_int_equal(await_exit(pid), 0);
    assert_int_equal(access(scratch_path("passed"), F_OK), 0);
    close(log[1]);
    close(listener);
    close(notify_socket);
}

#define RELOAD_TEST(name) cmocka_unit_test_setup_teardown(name, session_setup, restore_config)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_daemon_leaves_the_socket_of_one_that_is_still_starting),
        RELOAD_TEST(a_reload_binds_clients_that_are_connected),
        RELOAD_TEST(a_reload_changes_what_a_connected_user_may_ask_for),
        RELOAD_TEST(a_mistake_is_reported_and_the_old_configuration_stays),
        RELOAD_TEST(a_size_that_lacks_its_unit_loads_with_a_warning),
        RELOAD_TEST(a_reload_names_what_waits_for_a_restart),
        cmocka_unit_test(other_users_may_not_reload),
        cmocka_unit_test(signals_go_to_the_event_loop_alone),
        cmocka_unit_test(a_line_that_comes_too_often_is_left_out),
        cmocka_unit_test(a_stop_finishes_accepted_jobs_and_refuses_new_ones),
        cmocka_unit_test(a_stop_leaves_the_socket_of_another_daemon_at_the_same_path),
        cmocka_unit_test(a_stop_waits_only_until_its_timeout_or_a_second_signal),
        cmocka_unit_test(locks_that_cannot_be_served_are_refused_at_the_start),
        cmocka_unit_test(
            gpuarbd_serves_a_passed_socket_and_reports_its_state_while_its_log_is_stuck),
    };

    return run_on_cpu(tests, CONFIG(""));
}
