/* When a worker, a client or the daemon dies, the others are either told or unaffected. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/integration/raw.h"
#include "tests/integration/session.h"

#define WORDS 100000
#define BYTES (WORDS * sizeof(uint32_t))
#define FAULT(session) GPUARB_LAUNCH(.module = (session)->module, .kernel = "fault")

/*
 * The state before a worker dies: a buffer with known contents, one started job and waiting jobs.
 */
struct fixture {
    struct session victim;
    struct session bystander; /* isolated, so it has a separate worker */
    gpuarb_queue top;
    gpuarb_buffer kept, out;
    uint32_t *data;
    gpuarb_prepared download;
    gpuarb_job started, dependant, waiting, bystanders;
    uint32_t worker_pid, restarts;
    struct gpuarb_receipt failure; /* the receipt of `started` */
};

/* Leaves `started` waiting in a blocker. Its next kernel faults if the blocker is released. */
static void set_up_fixture(struct fixture *fixture, int64_t timeout_ns)
{
    struct session *victim = &fixture->victim, *bystander = &fixture->bystander;
    const Gpuarb__WorkerStatus *worker;

    session_open(bystander, &shared_daemon, GPUARB_ISOLATED);
    session_open(victim, &shared_daemon, 0);
    fixture->top = open_queue(victim, CONTRACT(.priority = 50, .timeout_ns = timeout_ns));
    fixture->kept = device_buffer(victim, BYTES);
    fixture->data = host_buffer(victim, BYTES, &fixture->out);
    assert_int_equal(run(victim, STEPS(IOTA(fixture->kept, 3, WORDS))).flags, 0);
    assert_ok(gpuarb_prepare(
        victim->client, victim->queue,
        STEPS(GPUARB_COPY(.to = fixture->out, .from = fixture->kept, .bytes = BYTES)),
        &fixture->download));
    worker = worker_status(&shared_daemon, fixture->top);
    fixture->worker_pid = worker->pid;
    fixture->restarts = worker->restarts;

    fixture->started = submit(victim, fixture->top,
                              STEPS(APPEND(victim, 1), BLOCKER(victim, 0), FAULT(victim)), NULL);
    await_blocker(victim, 0);
    fixture->dependant = submit(victim, open_queue(victim, NULL), STEPS(APPEND(victim, 0)),
                                OPTIONS(AFTER(fixture->started)));
    fixture->waiting = submit(victim, victim->queue, STEPS(APPEND(victim, 2)), NULL);
    fixture->bystanders = submit(bystander, bystander->queue, STEPS(NOOP), NULL);
}

/*
 * HIP before 6.2 cannot export memory, so there the buffer may be lost with its worker.
 * tests/hip/daemon.c checks the exact outcome for each HIP release.
 */
static void check_kept_buffer(struct fixture *fixture, gpuarb_job download)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };

    assert_ok(gpuarb_wait(fixture->victim.client, download, TIMEOUT_NS, &receipt));
    if (backend_is("hip") && receipt.outcome == GPUARB_FAILED) {
        assert_contains(receipt.reason, "was lost when its worker died");
        return;
    }
    assert_int_equal(receipt.outcome, GPUARB_OK);
    assert_int_equal(receipt.flags, GPUARB_SUSPECT);
    assert_iota(fixture->data, 3, WORDS);
}

static void check_recovery(struct fixture *fixture)
{
    struct session *victim = &fixture->victim, *bystander = &fixture->bystander;
    const Gpuarb__WorkerStatus *worker;
    gpuarb_job job;

    fixture->failure = expect(victim, fixture->started, GPUARB_FAILED);
    expect(victim, fixture->dependant, GPUARB_FAILED);
    expect(victim, fixture->waiting, GPUARB_OK);
    assert_string_equal(log_text(victim), "1 2"); /* nothing ran twice */

    assert_ok(gpuarb_start(victim->client, fixture->download, NULL, &job));
    check_kept_buffer(fixture, job);
    assert_int_equal(run(victim, STEPS(NOOP)).flags, 0);
    assert_int_equal(gpuarb_wait(victim->client, GPUARB_ANY_JOB, 0, NULL), -ETIMEDOUT);

    worker = worker_status(&shared_daemon, fixture->top);
    assert_int_equal(worker->restarts, fixture->restarts + 1);
    assert_int_not_equal(worker->pid, fixture->worker_pid);
    session_close(victim);

    assert_int_equal(expect(bystander, fixture->bystanders, GPUARB_OK).flags, 0);
    assert_working(bystander);
    assert_int_equal(worker_status(&shared_daemon, bystander->queue)->restarts, 0);
    session_close(bystander);
}

TEST(a_killed_worker_is_replaced)
{
    struct fixture fixture;

    set_up_fixture(&fixture, 0);
    assert_true(fixture.worker_pid > 1);
    assert_int_equal(kill((pid_t)fixture.worker_pid, SIGKILL), 0);
    check_recovery(&fixture);
    assert_contains(fixture.failure.reason, "worker");
}

TEST(a_faulting_kernel_fails_only_its_job)
{
    struct fixture fixture;
    char culprit[64];

    set_up_fixture(&fixture, 0);
    release_blocker(&fixture.victim, 0);
    check_recovery(&fixture);
    snprintf(culprit, sizeof(culprit), "(pid %d) on queue", getpid());
    assert_contains(fixture.failure.reason, culprit);
}

TEST(a_job_past_its_timeout_loses_its_worker)
{
    struct fixture fixture;

    set_up_fixture(&fixture, 700 * MSEC);
    check_recovery(&fixture);
    assert_int_equal(fixture.failure.error, -ETIMEDOUT);
}

TEST(time_spent_held_does_not_count_towards_a_timeout)
{
    gpuarb_queue brief = open_queue(me, CONTRACT(.priority = -1, .timeout_ns = 500 * MSEC));
    gpuarb_job job;

    cpu_only();
    start_blocker(me, me->queue, 0);
    job = submit(me, brief, STEPS(NOOP), NULL);
    assert_int_equal(gpuarb_wait(me->client, job, 600 * MSEC, NULL), -ETIMEDOUT);
    release_blocker(me, 0);
    expect(me, job, GPUARB_OK);
}

/*
 * The body of the client that the test kills. It starts over an hour of top-priority work, and
 * forks a child that outlives it.
 */
static void run_client_to_be_killed(int report)
{
    const struct gpuarb_step step = GPUARB_LAUNCH(.kernel = "spin", ARGS(VALUE(uint64_t, MSEC)));
    static struct gpuarb_step steps[4000];
    gpuarb_client *client;
    gpuarb_queue queue;
    gpuarb_buffer buffer;
    gpuarb_prepared prepared;
    char byte;

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
        steps[i] = step;
    if (gpuarb_connect(NULL, &client) < 0 ||
        gpuarb_queue_open(client, CONTRACT(.priority = 99), &queue, NULL) < 0 ||
        gpuarb_device_alloc(client, queue, 64 * MIB, &buffer) < 0 ||
        gpuarb_prepare(client, queue, steps, ARRAY_SIZE(steps), &prepared) < 0)
        _exit(1);
    for (int i = 0; i < 1000; i++)
        gpuarb_start(client, prepared, NULL, NULL);
    if (fork() > 0 && write(report, &queue, sizeof(queue)) < 0)
        _exit(1);
    _exit(read(report, &byte, 1) != 0); /* parent and child wait until the test hangs up */
}

TEST(a_killed_client_leaves_nothing_behind)
{
    gpuarb_queue queue;
    int pair[2];
    pid_t pid;

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    pid = fork();
    if (pid == 0) {
        close(pair[0]);
        run_client_to_be_killed(pair[1]);
    }
    close(pair[1]);
    assert_int_equal(read(pair[0], &queue, sizeof(queue)), sizeof(queue));
    assert_true(queue_status(&shared_daemon, queue)->pending > 0);
    assert_int_equal(kill(pid, SIGKILL), 0);
    assert_int_equal(await_exit(pid), 128 + SIGKILL);

    assert_working(me);
    await_true(!find_queue(daemon_status(&shared_daemon), queue));
    await_true(worker_status(&shared_daemon, me->queue)->used_bytes == 0);
    close(pair[0]);
}

TEST(workers_die_with_their_daemon)
{
    struct daemon daemon;
    struct session session;
    pid_t worker;

    cpu_only();
    daemon_start(&daemon, NULL);
    session_open(&session, &daemon, 0);
    start_blocker(&session, session.queue, 0);
    worker = (pid_t)worker_status(&daemon, session.queue)->pid;
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    daemon_kill(&daemon);
    await_exit(worker);
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 0), 0);
    session_close(&session);
}

TEST(a_daemon_stops_cleanly_with_jobs_running)
{
    struct daemon daemon;
    struct session session;

    cpu_only();
    daemon_start(&daemon, NULL);
    session_open(&session, &daemon, 0);
    start_blocker(&session, session.queue, 0);
    submit(&session, session.queue,
           STEPS(GPUARB_FILL(.to = device_buffer(&session, 64), .bytes = 64)), NULL);
    daemon_stop(&daemon);
    assert_refused(gpuarb_trim(session.client, session.queue, 0), -EPIPE, "gpuarbd");
    session_close(&session);
}

TEST(an_idle_worker_is_retired)
{
    struct daemon daemon;
    struct session session;

    cpu_only();
    daemon_start(&daemon, "{\"worker_idle\": \"10ms\"}");
    for (int round = 0; round < 2; round++) {
        session_open(&session, &daemon, 0);
        assert_working(&session);
        session_close(&session);
        await_true(daemon_status(&daemon)->n_workers == 0);
    }
    daemon_stop(&daemon);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_worker_is_replaced),
        cmocka_unit_test(a_faulting_kernel_fails_only_its_job),
        cmocka_unit_test(a_job_past_its_timeout_loses_its_worker),
        SESSION_TEST(time_spent_held_does_not_count_towards_a_timeout),
        SESSION_TEST(a_killed_client_leaves_nothing_behind),
        cmocka_unit_test(workers_die_with_their_daemon),
        cmocka_unit_test(a_daemon_stops_cleanly_with_jobs_running),
        cmocka_unit_test(an_idle_worker_is_retired),
    };

    return run_with_daemon(tests, NULL);
}
