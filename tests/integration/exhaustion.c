/*
 * A client's use of the daemon's own time, memory and descriptors is charged, bounded or refused.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memfd.h"
#include "proto/packet.h"
#include "tests/integration/leasing.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    GUEST_UID = 60002,
    MANY_QUEUES = 1500, /* enough that the status reply needs several packets */
};

static struct daemon own;
static struct session plain; /* a session without module, blockers or log */

static void start(const char *limits)
{
    char config[128];

    snprintf(config, sizeof(config), "{\"cpu\": {\"cus\": 4}, \"limits\": {%s}}", limits);
    daemon_start(&own, config);
    plain = (struct session){ .client = connect_to(&own, 0) };
    plain.queue = open_queue(&plain, NULL);
}

static int stop(void **state)
{
    (void)state;
    gpuarb_disconnect(plain.client);
    daemon_stop(&own);
    return 0;
}

static void open_many_queues(struct session *session)
{
    for (int i = 0; i < MANY_QUEUES; i++)
        open_queue(session, NULL);
}

TEST(workers_have_a_quota)
{
    gpuarb_client *second, *third;
    gpuarb_queue queue;

    start("\"workers\": 2");
    second = connect_to(&own, GPUARB_ISOLATED);
    third = connect_to(&own, GPUARB_ISOLATED);
    assert_ok(gpuarb_queue_open(second, NULL, &queue, NULL));
    assert_refused(gpuarb_queue_open(third, NULL, &queue, NULL), -EDQUOT, "2 workers");
    gpuarb_disconnect(second);
    await_true(gpuarb_queue_open(third, NULL, &queue, NULL) == 0);
    gpuarb_disconnect(third);
}

TEST(a_modules_table_of_kernels_is_charged)
{
    gpuarb_module module;

    start("\"job_memory\": 200");
    assert_refused(gpuarb_module_load_file(plain.client, plain.queue,
                                           build_path("kernels/testing.so"), &module),
                   -EDQUOT, "job_memory");
    device_buffer(&plain, 1);
    assert_int_equal(worker_status(&own, plain.queue)->restarts, 0);
}

TEST(an_extra_lease_that_does_not_fit_is_refused_until_there_is_room)
{
    gpuarb_queue hog, queue;
    gpuarb_job first, second;

    start("\"job_memory\": \"30KiB\""); /* one extra page fits */
    hog = open_queue(&plain, LEASED(.name = "hog"));
    queue = open_queue(&plain, LEASED(.name = "late"));
    first = begin_lease(plain.client, hog);
    second = begin_lease(plain.client, hog);
    end_lease(&plain, first, GPUARB_OK);
    end_lease(&plain, second, GPUARB_OK);

    first = begin_lease(plain.client, queue);
    for (int i = 0; i < 300; i++) /* more than a page has records */
        assert_refused(gpuarb_lease_begin(plain.client, queue, NULL, TIMEOUT_NS, &second), -EDQUOT,
                       "job_memory");
    assert_ok(gpuarb_queue_close(plain.client, hog));
    await_true(gpuarb_lease_begin(plain.client, queue, NULL, TIMEOUT_NS, &second) == 0);
    end_lease(&plain, first, GPUARB_OK);
    end_lease(&plain, second, GPUARB_OK);
}

/*
 * Sends more requests on `socket`, whose replies nobody reads. Then starts a job on another
 * connection of the same tenant, and returns the job's error.
 */
static int flood_then_start(int socket, gpuarb_prepared prepared)
{
    const uint8_t release_nothing[] = { 0x08, 1, 0x3a, 0 };
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };

    for (int i = 0; i < 100; i++)
        packet_send(socket, release_nothing, sizeof(release_nothing), -1);
    assert_ok(gpuarb_start(plain.client, prepared, NULL, NULL));
    assert_ok(gpuarb_wait(plain.client, GPUARB_ANY_JOB, TIMEOUT_NS, &receipt));
    return receipt.error;
}

TEST(unread_replies_are_charged)
{
    const Gpuarb__Reply *reply;
    gpuarb_prepared prepared;
    int unread, asking;

    start("\"job_memory\": \"200KiB\"");
    assert_ok(gpuarb_prepare(plain.client, plain.queue, STEPS(NOOP), &prepared));
    unread = raw_greet(&own);
    asking = raw_greet(&own);
    await_true(flood_then_start(unread, prepared) == -EDQUOT);

    assert_int_equal(daemon_status(&own)->n_queues, 1);
    open_many_queues(&plain);
    reply = raw_call(asking, &REQUEST(STATUS, status, EMPTY), -1);
    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_ERROR);
    assert_int_equal(reply->error->code, EDQUOT);

    close(unread);
    await_true(gpuarb_submit(plain.client, plain.queue, STEPS(NOOP), NULL, NULL) == 0);
    assert_int_equal(daemon_status(&own)->n_queues, 1 + MANY_QUEUES);
    close(asking);
}

/*
 * Each status carries the daemon's uptime, which shows the order in which requests were served. The
 * daemon is stopped while they are sent, so all are waiting when it resumes.
 */
TEST(more_connections_buy_a_tenant_no_more_of_the_loop)
{
    struct session guest = { 0 };
    int crowd[32], mine, served_first = 0;
    int64_t my_turn;

    start("");
    if (geteuid() != 0 || seteuid(GUEST_UID) < 0)
        skip();
    guest.client = connect_to(&own, 0);
    for (size_t i = 0; i < ARRAY_SIZE(crowd); i++)
        crowd[i] = raw_greet(&own);
    assert_int_equal(seteuid(0), 0);
    open_many_queues(&guest);
    mine = raw_greet(&own);

    freeze(own.pid);
    for (size_t i = 0; i < ARRAY_SIZE(crowd); i++)
        raw_send(crowd[i], &REQUEST(STATUS, status, EMPTY), -1);
    raw_send(mine, &REQUEST(STATUS, status, EMPTY), -1);
    assert_int_equal(kill(own.pid, SIGCONT), 0);

    my_turn = raw_receive(mine)->status->uptime_ns;
    for (size_t i = 0; i < ARRAY_SIZE(crowd); i++) {
        served_first += raw_receive(crowd[i])->status->uptime_ns < my_turn;
        close(crowd[i]);
    }
    assert_in_range(served_first, 0, ARRAY_SIZE(crowd) / 2);
    close(mine);
    gpuarb_disconnect(guest.client);
}

/* Sends a status request that is slow to decode, because it repeats its tag field for 1 MiB. */
static void send_large_request(int socket)
{
    static uint8_t bytes[MIB] = { 0x62, 0 };
    struct reason why;
    int fd;

    memset(bytes + 2, 0x08, sizeof(bytes) - 2);
    fd = memfd_of_bytes("large", bytes, sizeof(bytes), &why);
    raw_send(socket, &REQUEST(IN_MEMFD, in_memfd, EMPTY), fd);
    close(fd);
}

TEST(more_connections_buy_a_tenant_no_more_of_the_decoding_threads)
{
    const int kicks = 60; /* the event loop needs four iterations to read this many */
    int crowd[48], mine, served_first = 0;
    int64_t my_turn;

    start("");
    if (geteuid() != 0 || seteuid(GUEST_UID) < 0)
        skip();
    for (size_t i = 0; i < ARRAY_SIZE(crowd); i++)
        crowd[i] = raw_greet(&own);
    assert_int_equal(seteuid(0), 0);
    mine = raw_greet(&own);

    freeze(own.pid);
    for (size_t i = 0; i < ARRAY_SIZE(crowd); i++)
        send_large_request(crowd[i]);
    for (int i = 0; i < kicks; i++)
        raw_send(mine, &REQUEST(KICK, kick, EMPTY), -1);
    send_large_request(mine);
    assert_int_equal(kill(own.pid, SIGCONT), 0);

    my_turn = raw_receive(mine)->status->uptime_ns;
    for (size_t i = 0; i < ARRAY_SIZE(crowd); i++) {
        served_first += raw_receive(crowd[i])->status->uptime_ns < my_turn;
        close(crowd[i]);
    }
    assert_in_range(served_first, 0, ARRAY_SIZE(crowd) * 3 / 4);
    close(mine);
}

/*
 * Whether all of `other`'s requests are answered before `sender`'s large one. `other` sends more
 * requests than the event loop reads in one iteration, so merely being read first is not enough.
 */
static bool is_overtaken(int sender, int other)
{
    const int requests = 33;
    int64_t large_ns, other_ns = 0;

    freeze(own.pid);
    send_large_request(sender);
    raw_send(sender, &REQUEST(STATUS, status, EMPTY), -1);
    for (int i = 0; i < requests; i++)
        raw_send(other, &REQUEST(STATUS, status, EMPTY), -1);
    assert_int_equal(kill(own.pid, SIGCONT), 0);
    large_ns = raw_receive(sender)->status->uptime_ns;
    assert_true(raw_receive(sender)->status->uptime_ns >= large_ns);
    for (int i = 0; i < requests; i++)
        other_ns = raw_receive(other)->status->uptime_ns;
    return other_ns < large_ns;
}

TEST(a_large_request_holds_up_only_its_sender)
{
    int sender, other;

    start("");
    sender = raw_greet(&own);
    other = raw_greet(&own);
    await_true(is_overtaken(sender, other));

    /* The sender may hang up, and the daemon may stop, while a request is being decoded. */
    send_large_request(sender);
    send_large_request(other);
    close(sender);
    close(other);
}

TEST(out_of_descriptors_gpuarbd_says_so_and_still_replaces_a_worker)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = own.socket);
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    gpuarb_buffer buffer;
    gpuarb_client *late;
    pid_t worker;
    void *data;
    int r;

    start("");
    worker = (pid_t)worker_status(&own, plain.queue)->pid;
    assert_int_equal(prlimit(own.pid, RLIMIT_NOFILE, &(struct rlimit){ 100, 100 }, NULL), 0);
    do
        r = gpuarb_host_alloc(plain.client, plain.queue, 1, &buffer, &data);
    while (r == 0);
    assert_refused(r, -EMFILE, "out of descriptors");
    do
        r = gpuarb_device_alloc(plain.client, plain.queue, 16 * MIB, &buffer);
    while (r == 0);
    assert_refused(r, -EMFILE, "out of descriptors");
    assert_refused(gpuarb_connect(&options, &late), -EMFILE, "out of descriptors");

    assert_int_equal(kill(worker, SIGKILL), 0);
    await_true(kill(worker, 0) < 0);
    assert_ok(gpuarb_wait(plain.client, submit(&plain, plain.queue, STEPS(NOOP), NULL), TIMEOUT_NS,
                          &receipt));
    assert_string_equal(receipt.reason, "");
}

TEST(the_daemon_needs_no_standard_descriptors)
{
    static const char script[] = "\"$0\" --config \"$1\" --backend cpu --socket \"$1.socket\" "
                                 "<&- >&- 2>&- & "
                                 "while [ ! -S \"$1.socket\" ]; do sleep 0.01; done; "
                                 "kill $!; wait $!";
    struct output output;

    RUN(&output, "sh", "-c", script, build_path("bin/gpuarbd"), shared_daemon.config);
    assert_int_equal(output.status, 0);
}

TEST(a_socket_that_cannot_be_made_is_explained)
{
    char path[sizeof(shared_daemon.folder) + 16];
    struct output output;

    RUN(&output, build_path("bin/gpuarbd"), "--config", shared_daemon.config, "--check-config",
        "--socket", "");
    assert_contains(output.text, "a socket's path takes");
    assert_int_equal(output.status, 1);

    snprintf(path, sizeof(path), "%s/a/b/socket", shared_daemon.folder);
    RUN(&output, build_path("bin/gpuarbd"), "--config", shared_daemon.config, "--backend", "cpu",
        "--socket", path);
    assert_contains(output.text, "cannot make the folder");
    assert_int_equal(output.status, 1);
}

TEST(a_huge_kernel_name_is_not_searched_for)
{
    static char name[MIB];

    memset(name, 'k', sizeof(name) - 1);
    assert_refused(
        gpuarb_submit(me->client, me->queue, STEPS(GPUARB_LAUNCH(.kernel = name)), NULL, NULL),
        -ENAMETOOLONG, "name");
}

TEST(a_refusal_is_forgotten_when_its_number_is_accepted)
{
    Gpuarb__Contract *contract = MESSAGE(Contract, contract, .name = "raw");
    Gpuarb__Step *step =
        MESSAGE(Step, step, .kind_case = GPUARB__STEP__KIND_LAUNCH,
                .launch = MESSAGE(Launch, launch, .kernel = "noop", .elements = 1));
    Gpuarb__Job *job = MESSAGE(Job, job, .number = 1, .after = &(uint64_t){ 1 });
    Gpuarb__Submit *submit = MESSAGE(Submit, submit, .job = job, .n_steps = 1, .steps = &step);
    Gpuarb__Request request = REQUEST(SUBMIT, submit, submit);
    int socket = raw_greet(&shared_daemon);

    assert_int_equal(raw_call(socket, &request, -1)->body_case, GPUARB__REPLY__BODY_ERROR);
    submit->queue = raw_call(socket, &REQUEST(OPEN_QUEUE, open_queue, contract), -1)->queue->queue;
    for (; job->number <= 2; job->number++, job->n_after = 1) {
        assert_int_equal(raw_call(socket, &request, -1)->body_case, GPUARB__REPLY__BODY_DONE);
        assert_int_equal(raw_receive(socket)->receipt->outcome, GPUARB__OUTCOME__OUTCOME_OK);
    }
    close(socket);
}

#define OWN_DAEMON_TEST(name) cmocka_unit_test_teardown(name, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        OWN_DAEMON_TEST(workers_have_a_quota),
        OWN_DAEMON_TEST(a_modules_table_of_kernels_is_charged),
        OWN_DAEMON_TEST(an_extra_lease_that_does_not_fit_is_refused_until_there_is_room),
        OWN_DAEMON_TEST(unread_replies_are_charged),
        OWN_DAEMON_TEST(more_connections_buy_a_tenant_no_more_of_the_loop),
        OWN_DAEMON_TEST(more_connections_buy_a_tenant_no_more_of_the_decoding_threads),
        OWN_DAEMON_TEST(a_large_request_holds_up_only_its_sender),
        OWN_DAEMON_TEST(out_of_descriptors_gpuarbd_says_so_and_still_replaces_a_worker),
        cmocka_unit_test(the_daemon_needs_no_standard_descriptors),
        cmocka_unit_test(a_socket_that_cannot_be_made_is_explained),
        SESSION_TEST(a_huge_kernel_name_is_not_searched_for),
        cmocka_unit_test(a_refusal_is_forgotten_when_its_number_is_accepted),
    };

    return run_on_cpu(tests, NULL);
}
