/* Tests libgpuarb-client's own promises: about threads, descriptors, forks and logging. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    THREADS = 6,
    ROUNDS = 300,
};

static gpuarb_prepared prepare_noop(struct session *session)
{
    gpuarb_prepared prepared;

    assert_ok(gpuarb_prepare(session->client, session->queue, STEPS(NOOP), &prepared));
    return prepared;
}

TEST(a_receipt_is_collected_once)
{
    gpuarb_job job = start_blocker(me, me->queue, 0);

    assert_refused(gpuarb_wait(me->client, job, MSEC, NULL), -ETIMEDOUT, "in time");
    assert_refused(gpuarb_wait(me->client, job + 1, 0, NULL), -ENOENT, "never submitted");
    assert_refused(gpuarb_cancel(me->client, job + 1), -ENOENT, "never submitted");
    release_blocker(me, 0);
    assert_int_equal(expect(me, GPUARB_ANY_JOB, GPUARB_OK).job, job);
    assert_refused(gpuarb_wait(me->client, job, GPUARB_FOREVER, NULL), -ENOENT, "collected");
}

/* Not instrumented, because AddressSanitizer does not see a cancellation unwind the stack. */
__attribute__((no_sanitize("address"))) static void *wait_while_cancelled(void *job)
{
    gpuarb_queue queue;

    pthread_cancel(pthread_self());
    if (gpuarb_queue_open(me->client, NULL, &queue, NULL) == 0)
        gpuarb_wait(me->client, *(gpuarb_job *)job, GPUARB_FOREVER, NULL);
    return NULL;
}

TEST(a_cancelled_thread_leaves_the_client_usable)
{
    gpuarb_job job = start_blocker(me, me->queue, 0);
    pthread_t thread;
    void *returned;

    assert_int_equal(pthread_create(&thread, NULL, wait_while_cancelled, &job), 0);
    pthread_join(thread, &returned);
    assert_ptr_equal(returned, PTHREAD_CANCELED);
    release_blocker(me, 0);
    assert_int_equal(expect(me, GPUARB_ANY_JOB, GPUARB_OK).job, job);
}

TEST(starts_may_outrun_the_rings)
{
    const gpuarb_job count = 30000;
    gpuarb_prepared prepared = prepare_noop(me);

    for (gpuarb_job i = 0; i < count; i++)
        assert_ok(gpuarb_start(me->client, prepared, NULL, NULL));
    for (gpuarb_job i = 1; i <= count; i++)
        assert_int_equal(expect(me, GPUARB_ANY_JOB, GPUARB_OK).job, i);
}

/*
 * Each thread prepares a job half-way through, so the rings are attached amid other threads' calls.
 */
static int run_rounds(void)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    gpuarb_prepared prepared = { 0 };
    gpuarb_queue queue;
    gpuarb_job job;
    int r = gpuarb_queue_open(me->client, NULL, &queue, NULL);

    for (int round = 0; round < ROUNDS && r == 0; round++) {
        if (round == ROUNDS / 2 && gpuarb_prepare(me->client, queue, STEPS(NOOP), &prepared) < 0)
            return -1;
        r = prepared.id && round % 4 ? gpuarb_start(me->client, prepared, NULL, &job)
                                     : gpuarb_submit(me->client, queue, STEPS(NOOP), NULL, &job);
        if (r == 0)
            r = gpuarb_wait(me->client, job, round % 8 * 10 * USEC, &receipt);
        if (r == -ETIMEDOUT)
            r = gpuarb_wait(me->client, job, TIMEOUT_NS, &receipt);
        if (r == 0 && (receipt.job != job || receipt.queue.id != queue.id || receipt.error))
            return -1;
    }
    return r;
}

static void *run_rounds_in_thread(void *result)
{
    *(int *)result = run_rounds();
    return NULL;
}

static void share_the_client(void)
{
    pthread_t threads[THREADS];
    int results[THREADS];

    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_rounds_in_thread, &results[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(results[i], 0);
}

TEST(threads_each_get_their_own_receipts)
{
    share_the_client();
}

TEST(threads_get_their_own_receipts_with_busy_poll_and_a_descriptor)
{
    open_queue(me, CONTRACT(.flags = GPUARB_BUSY_POLL));
    assert_ok(gpuarb_fd(me->client));
    share_the_client();
}

static bool is_readable(int fd, int64_t timeout_ns)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, (int)(timeout_ns / MSEC)) == 1;
}

/* Collects receipts as an event loop would: only after the descriptor has become readable. */
static void collect_by_descriptor(gpuarb_client *client, unsigned count)
{
    int fd = gpuarb_fd(client);

    while (count) {
        assert_true(is_readable(fd, TIMEOUT_NS));
        while (gpuarb_wait(client, GPUARB_ANY_JOB, 0, NULL) == 0)
            count--;
    }
}

TEST(the_descriptor_announces_receipts_however_they_came)
{
    int fd = gpuarb_fd(me->client);
    gpuarb_prepared prepared;

    assert_false(is_readable(fd, 0));
    submit(me, me->queue, STEPS(NOOP), NULL);
    collect_by_descriptor(me->client, 1);
    assert_false(is_readable(fd, 0));

    /* The descriptor must announce a receipt that was read during a wait for a later job. */
    submit(me, me->queue, STEPS(NOOP), NULL);
    run(me, STEPS(NOOP));
    assert_true(is_readable(fd, 0));
    collect_by_descriptor(me->client, 1);
    assert_false(is_readable(fd, 0));

    prepared = prepare_noop(me);
    for (unsigned round = 0; round < 200; round++) {
        for (unsigned i = 0; i <= round % 5; i++)
            assert_ok(gpuarb_start(me->client, prepared, NULL, NULL));
        collect_by_descriptor(me->client, 1 + round % 5);
    }
    await_true(gpuarb_wait(me->client, GPUARB_ANY_JOB, 0, NULL) < 0 && !is_readable(fd, 0));
}

TEST(a_descriptor_made_late_misses_nothing)
{
    assert_ok(gpuarb_start(me->client, prepare_noop(me), NULL, NULL));
    await_true(queue_status(&shared_daemon, me->queue)->ok == 1);
    collect_by_descriptor(me->client, 1);
}

struct sleeper {
    pthread_t thread;
    gpuarb_client *client;
    gpuarb_job job;
    int result;
};

static void *sleep_on_job(void *argument)
{
    struct sleeper *sleeper = argument;

    sleeper->result = gpuarb_wait(sleeper->client, sleeper->job, TIMEOUT_NS, NULL);
    return NULL;
}

static void lose_the_daemon(bool rings, uint32_t queue_flags)
{
    struct daemon daemon;
    struct session session;
    struct sleeper sleepers[3];
    gpuarb_job finished, stuck;

    daemon_start(&daemon, NULL);
    session_open(&session, &daemon, 0);
    open_queue(&session, CONTRACT(.flags = queue_flags));
    if (rings)
        prepare_noop(&session);
    finished = submit(&session, session.queue, STEPS(NOOP), NULL);
    stuck = start_blocker(&session, session.queue, 0);
    await_true(queue_status(&daemon, session.queue)->ok == 1);
    for (size_t i = 0; i < ARRAY_SIZE(sleepers); i++) {
        sleepers[i] = (struct sleeper){ .client = session.client, .job = stuck };
        assert_int_equal(pthread_create(&sleepers[i].thread, NULL, sleep_on_job, &sleepers[i]), 0);
    }
    expect_pending(&session, stuck);
    daemon_kill(&daemon);

    for (size_t i = 0; i < ARRAY_SIZE(sleepers); i++) {
        pthread_join(sleepers[i].thread, NULL);
        assert_int_equal(sleepers[i].result, -EPIPE);
    }
    expect(&session, finished, GPUARB_OK);
    assert_true(is_readable(gpuarb_fd(session.client), 0));
    assert_refused(gpuarb_wait(session.client, GPUARB_ANY_JOB, 0, NULL), -EPIPE, "went away");
    assert_refused(gpuarb_submit(session.client, session.queue, STEPS(NOOP), NULL, NULL), -EPIPE,
                   "went away");
    session_close(&session);
}

TEST(every_thread_learns_of_the_daemons_death)
{
    lose_the_daemon(false, 0);
    lose_the_daemon(true, 0);
    lose_the_daemon(true, GPUARB_BUSY_POLL);
}

TEST(a_send_to_a_dead_daemon_raises_no_signal)
{
    struct gpuarb_options options;
    struct daemon daemon;
    gpuarb_client *client;
    gpuarb_queue queue;

    daemon_start(&daemon, NULL);
    client = connect_to(&daemon, 0);
    daemon_kill(&daemon);
    assert_refused(gpuarb_queue_open(client, NULL, &queue, NULL), -EPIPE, "went away");
    gpuarb_disconnect(client);
    options = (struct gpuarb_options)GPUARB_INIT(gpuarb_options, .socket = daemon.socket);
    assert_refused(gpuarb_connect(&options, &client), -ENOENT, daemon.socket);
}

static bool child_is_cut_off(gpuarb_prepared prepared, int fd)
{
    gpuarb_client *own;
    gpuarb_queue queue;
    bool cut_off = gpuarb_start(me->client, prepared, NULL, NULL) == -EPIPE &&
                   gpuarb_wait(me->client, GPUARB_ANY_JOB, 0, NULL) == -EPIPE &&
                   strstr(gpuarb_error(), "forked") && fcntl(fd, F_GETFD) < 0;

    gpuarb_disconnect(me->client);
    return cut_off && gpuarb_connect(NULL, &own) == 0 &&
           gpuarb_queue_open(own, NULL, &queue, NULL) == 0;
}

TEST(a_forked_child_drops_its_parents_connection)
{
    gpuarb_prepared prepared = prepare_noop(me);
    int fd = gpuarb_fd(me->client);
    pid_t pid = fork();

    if (pid == 0)
        _exit(!child_is_cut_off(prepared, fd));
    assert_int_equal(await_exit(pid), 0);
    assert_ok(gpuarb_start(me->client, prepared, NULL, NULL));
    collect_by_descriptor(me->client, 1);
}

/*
 * The client that tests start by running this program with an argument. It exits with 0 if its
 * job's times are on the client's own clock.
 */
static int be_client(const char *mode)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    gpuarb_client *client;
    gpuarb_queue queue;
    int64_t before = clock_now();
    int ends[2];

    if (strcmp(mode, "broken-stderr") == 0 &&
        (pipe(ends) < 0 || dup2(ends[1], STDERR_FILENO) < 0 || close(ends[0]) < 0))
        return 1;
    if (gpuarb_connect(NULL, &client) < 0)
        return 1;
    gpuarb_queue_open(client, CONTRACT(.name = "logged"), &queue, NULL);
    gpuarb_submit(client, queue, STEPS(NOOP), NULL, NULL);
    gpuarb_wait(client, 1, TIMEOUT_NS, &receipt);
    gpuarb_cancel(client, 9);
    gpuarb_disconnect(client);
    return !(before <= receipt.release_ns && receipt.end_ns < clock_now() + SEC);
}

TEST(calls_are_logged_only_on_request)
{
    const char *self = build_path("tests/integration-library");
    struct output output;

    RUN(&output, "env", "-u", "GPUARB_DEBUG", self, "plain");
    assert_string_equal(output.text, "");
    assert_int_equal(output.status, 0);

    RUN(&output, "env", "GPUARB_DEBUG=calls", self, "plain");
    assert_int_equal(strncmp(output.text, "gpuarb[", 7), 0);
    assert_true(strtol(output.text + 7, NULL, 10) > 1);
    assert_contains(output.text, "]: gpuarb_queue_open(name=logged");
    assert_contains(output.text, "-> job=1, ok) = 0\n");
    assert_contains(output.text, "gpuarb_cancel(job=9) = -2: job 9 was never submitted\n");

    RUN(&output, "env", "GPUARB_DEBUG=calls", self, "broken-stderr");
    assert_int_equal(output.status, 0);
}

/* Leaves only the library's thread, which keeps looking for a daemon. */
static int retire_without_daemon(const char *socket)
{
    static gpuarb_request_queue *queue;
    const struct gpuarb_options options = { .size = sizeof(options), .socket = socket };

    if (gpuarb_request_queue_open(&options, NULL, &queue, NULL) < 0)
        return 1;
    pthread_exit(NULL);
}

TEST(looking_for_a_daemon_does_not_keep_a_program_alive)
{
    char socket[sizeof(shared_daemon.folder) + sizeof("/absent")];
    struct output output;

    plain_build_only(); /* the sanitizers have a thread of their own, or look for the main thread */
    snprintf(socket, sizeof(socket), "%s/absent", shared_daemon.folder);
    RUN(&output, build_path("tests/integration-library"), "retire", socket);
    assert_int_equal(output.status, 0);
}

TEST(times_are_on_the_callers_clock_in_any_namespace)
{
    struct output output;

    RUN(&output, "unshare", "--time", "--monotonic=5000", "--fork", "true");
    if (output.status != 0)
        skip();
    RUN(&output, "unshare", "--time", "--monotonic=5000", "--fork",
        build_path("tests/integration-library"), "plain");
    assert_int_equal(output.status, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(a_receipt_is_collected_once),
        SESSION_TEST(a_cancelled_thread_leaves_the_client_usable),
        SESSION_TEST(starts_may_outrun_the_rings),
        SESSION_TEST(threads_each_get_their_own_receipts),
        SESSION_TEST(threads_get_their_own_receipts_with_busy_poll_and_a_descriptor),
        SESSION_TEST(the_descriptor_announces_receipts_however_they_came),
        SESSION_TEST(a_descriptor_made_late_misses_nothing),
        cmocka_unit_test(every_thread_learns_of_the_daemons_death),
        cmocka_unit_test(a_send_to_a_dead_daemon_raises_no_signal),
        SESSION_TEST(a_forked_child_drops_its_parents_connection),
        cmocka_unit_test(calls_are_logged_only_on_request),
        cmocka_unit_test(looking_for_a_daemon_does_not_keep_a_program_alive),
        cmocka_unit_test(times_are_on_the_callers_clock_in_any_namespace),
    };

    signal(SIGPIPE, SIG_DFL); /* an inherited SIG_IGN would hide a SIGPIPE */
    if (argc > 2 && strcmp(argv[1], "retire") == 0)
        return retire_without_daemon(argv[2]);
    return argc > 1 ? be_client(argv[1]) : run_on_cpu(tests, NULL);
}
