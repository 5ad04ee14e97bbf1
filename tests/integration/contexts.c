/* Which processes share a worker, and what they can and cannot see of each other. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    NOBODY = 65534,
    BUFFER_BYTES = 4096,
};

/* A forked client, which opens a queue, does its work and then waits to be killed. */
struct peer {
    const struct daemon *daemon;
    const char *context; /* NULL takes the rig's $GPUARB_CONTEXT, and "" names no context */
    uid_t uid;
    bool in_new_pid_namespace;
    int (*work)(gpuarb_client *client, gpuarb_queue queue);

    pid_t pid;
    struct {
        int result;
        gpuarb_queue queue;
        char error[512];
    } report;
};

static void become_peer(struct peer *peer, int pipe)
{
    const struct gpuarb_options options =
        GPUARB_INIT(gpuarb_options, .socket = peer->daemon->socket, .context = peer->context);
    gpuarb_client *client;
    int r = peer->uid ? setuid(peer->uid) : 0;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (peer->in_new_pid_namespace) {
        if (unshare(CLONE_NEWPID) < 0)
            _exit(EXIT_FAILURE);
        if (fork() != 0)
            pause();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    if (r == 0)
        r = gpuarb_connect(&options, &client);
    if (r == 0)
        r = gpuarb_queue_open(client, NULL, &peer->report.queue, NULL);
    if (r == 0 && peer->work)
        r = peer->work(client, peer->report.queue);
    peer->report.result = r;
    snprintf(peer->report.error, sizeof(peer->report.error), "%s", gpuarb_error());
    if (write(pipe, &peer->report, sizeof(peer->report)) > 0)
        pause();
    _exit(EXIT_FAILURE);
}

#define START_PEER(...) start_peer((struct peer){ __VA_ARGS__ })

static struct peer start_peer(struct peer peer)
{
    ssize_t size;
    int ends[2];

    if (peer.uid && geteuid() != 0)
        skip();
    peer.daemon = peer.daemon ? peer.daemon : &shared_daemon;
    assert_int_equal(pipe(ends), 0);
    peer.pid = fork();
    if (peer.pid == 0)
        become_peer(&peer, ends[1]);
    close(ends[1]);
    size = read(ends[0], &peer.report, sizeof(peer.report));
    close(ends[0]);
    if (size == 0 && peer.in_new_pid_namespace)
        skip();
    assert_int_equal(size, sizeof(peer.report));
    return peer;
}

static void end_peer(const struct peer *peer)
{
    assert_int_equal(kill(peer->pid, SIGKILL), 0);
    await_exit(peer->pid);
}

static uint64_t worker_of(const struct peer *peer)
{
    if (peer->report.result < 0)
        fail_msg("the peer failed: %s", peer->report.error);
    return worker_status(peer->daemon, peer->report.queue)->id;
}

static bool share_a_worker(struct peer one, struct peer other)
{
    bool shared = worker_of(&one) == worker_of(&other);

    end_peer(&one);
    end_peer(&other);
    return shared;
}

TEST(processes_share_no_worker_by_default)
{
    struct session first = connect_in_context(""), second = connect_in_context("");
    uint64_t own = worker_status(&shared_daemon, first.queue)->id;
    struct peer child = START_PEER(.context = "");

    assert_int_not_equal(worker_of(&child), own);
    gpuarb_disconnect(first.client);
    assert_int_equal(worker_status(&shared_daemon, second.queue)->id, own);
    assert_working(&second);
    gpuarb_disconnect(second.client);
    end_peer(&child);
}

TEST(a_name_is_shared_only_within_a_tenant)
{
    assert_true(share_a_worker(START_PEER(.context = NULL), START_PEER(.context = TEST_CONTEXT)));
    assert_false(share_a_worker(START_PEER(.context = NULL), START_PEER(.context = "other")));
    assert_false(share_a_worker(START_PEER(.uid = NOBODY), START_PEER(.uid = 0)));
}

TEST(a_name_is_shared_only_within_a_pid_namespace)
{
    struct peer inside = START_PEER(.in_new_pid_namespace = true);

    assert_false(share_a_worker(inside, START_PEER(.context = NULL)));
}

TEST(a_rules_name_is_shared_across_tenants_and_pid_namespaces)
{
    struct daemon daemon;

    if (geteuid() != 0)
        skip();
    daemon_start(&daemon, "{\"rules\": [{\"user\": \"*\", \"context\": \"robot\"}]}");
    assert_true(share_a_worker(START_PEER(.daemon = &daemon, .context = ""),
                               START_PEER(.daemon = &daemon, .context = "robot", .uid = NOBODY)));
    assert_false(share_a_worker(START_PEER(.daemon = &daemon, .context = ""),
                                START_PEER(.daemon = &daemon, .context = "private")));
    assert_true(
        share_a_worker(START_PEER(.daemon = &daemon, .context = "", .in_new_pid_namespace = true),
                       START_PEER(.daemon = &daemon, .context = "")));
    daemon_stop(&daemon);
}

TEST(a_bad_name_is_refused)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .context = "two\nlines");
    gpuarb_client *client;

    assert_refused(gpuarb_connect(&options, &client), -EINVAL, "context: a name must be");
    options.context = "fine";
    options.flags = GPUARB_ISOLATED;
    assert_refused(gpuarb_connect(&options, &client), -EINVAL, "cannot also name a context");
}

static int run_step(gpuarb_client *client, gpuarb_queue queue, struct gpuarb_step step)
{
    gpuarb_job job;
    int r = gpuarb_submit(client, queue, &step, 1, NULL, &job);

    return r < 0 ? r : gpuarb_wait(client, job, TIMEOUT_NS, NULL);
}

static int fill_and_free(gpuarb_client *client, gpuarb_queue queue)
{
    struct gpuarb_step fill = GPUARB_FILL(.bytes = BUFFER_BYTES, .value = 5);
    int r = gpuarb_device_alloc(client, queue, BUFFER_BYTES, &fill.to);

    if (r == 0)
        r = run_step(client, queue, fill);
    return r < 0 ? r : gpuarb_buffer_free(client, fill.to);
}

TEST(memory_is_zeroed_for_the_next_process_of_a_context)
{
    static const uint8_t zeros[BUFFER_BYTES];
    struct peer peer = START_PEER(.work = fill_and_free);
    uint64_t shared = worker_of(&peer), reserved;
    gpuarb_buffer copy;
    void *data = host_buffer(me, BUFFER_BYTES, &copy);

    assert_int_equal(worker_status(&shared_daemon, me->queue)->id, shared);
    run(me, STEPS(GPUARB_COPY(.to = copy, .from = device_buffer(me, BUFFER_BYTES),
                              .bytes = BUFFER_BYTES)));
    assert_memory_equal(data, zeros, BUFFER_BYTES);

    reserved = worker_status(&shared_daemon, me->queue)->reserved_bytes;
    end_peer(&peer);
    await_true(worker_status(&shared_daemon, me->queue)->reserved_bytes == reserved / 2);
}

static int fault(gpuarb_client *client, gpuarb_queue queue)
{
    struct gpuarb_step step = GPUARB_LAUNCH(.kernel = "fault");
    int r =
        gpuarb_module_load_file(client, queue, module_path(&me->device, "testing"), &step.module);

    return r < 0 ? r : run_step(client, queue, step);
}

TEST(a_fault_does_not_reach_another_process)
{
    struct session own = connect_in_context("");
    gpuarb_buffer kept = device_buffer(&own, BUFFER_BYTES);
    struct peer peer = START_PEER(.context = "", .work = fault);

    assert_int_equal(worker_status(&shared_daemon, peer.report.queue)->restarts, 1);
    assert_int_equal(run(&own, STEPS(IOTA(kept, 0, 1))).flags, 0);
    assert_int_equal(worker_status(&shared_daemon, own.queue)->restarts, 0);
    end_peer(&peer);
    gpuarb_disconnect(own.client);
}

static int start_long_kernel(gpuarb_client *client, gpuarb_queue queue)
{
    return gpuarb_submit(client, queue,
                         STEPS(GPUARB_LAUNCH(.kernel = "spin", .block = { 1 },
                                             ARGS(VALUE(int64_t, 2 * TIMEOUT_NS)))),
                         NULL, NULL);
}

TEST(a_worker_ends_with_its_process_and_makes_room_for_the_next)
{
    struct peer first, refused;
    struct daemon daemon;
    pid_t worker;

    cpu_only();
    daemon_start(&daemon, "{\"limits\": {\"workers\": 1}, \"default_timeout\": \"10min\"}");
    first = START_PEER(.daemon = &daemon, .context = "", .work = start_long_kernel);
    await_true(queue_status(&daemon, first.report.queue)->used_ns > 0);
    worker = (pid_t)worker_status(&daemon, first.report.queue)->pid;

    refused = START_PEER(.daemon = &daemon, .context = "");
    assert_int_equal(refused.report.result, -EDQUOT);
    assert_contains(refused.report.error, "GPUARB_CONTEXT");
    end_peer(&refused);

    end_peer(&first);
    await_true(kill(worker, 0) < 0);

    /* A named worker outlives its processes, but gives way to a worker that is needed. */
    assert_true(share_a_worker(START_PEER(.daemon = &daemon, .context = "a"),
                               START_PEER(.daemon = &daemon, .context = "a")));
    await_true(daemon_status(&daemon)->n_queues == 0);
    assert_true(share_a_worker(START_PEER(.daemon = &daemon, .context = "b"),
                               START_PEER(.daemon = &daemon, .context = "b")));
    daemon_stop(&daemon);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_share_no_worker_by_default),
        cmocka_unit_test(a_name_is_shared_only_within_a_tenant),
        cmocka_unit_test(a_name_is_shared_only_within_a_pid_namespace),
        cmocka_unit_test(a_rules_name_is_shared_across_tenants_and_pid_namespaces),
        cmocka_unit_test(a_bad_name_is_refused),
        SESSION_TEST(memory_is_zeroed_for_the_next_process_of_a_context),
        SESSION_TEST(a_fault_does_not_reach_another_process),
        cmocka_unit_test(a_worker_ends_with_its_process_and_makes_room_for_the_next),
    };

    return run_with_daemon(tests, NULL);
}
