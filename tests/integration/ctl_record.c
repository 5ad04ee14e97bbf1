/* The flight recorder, and gpuarbctl record. */
#include <signal.h>
#include <unistd.h>

#include "client/common/lease_client.h"
#include "client/lab/record/recording.h"
#include "tests/integration/leasing.h"
#include "tests/integration/traces.h"

#define CONFIG "{\"cpu\": {\"cus\": 4}, \"flight_recorder\": \"64KiB\"}"

enum {
    GUEST_UID = 61234,
    MORE_THAN_IT_HOLDS = 1000,
};

static struct trace trace;

static int end_test(void **state)
{
    trace_free(&trace);
    return session_teardown(state);
}

static void fetch_as(uid_t uid)
{
    uid_t own = geteuid();
    struct reason why;
    int r;

    trace_free(&trace);
    assert_int_equal(seteuid(uid), 0);
    r = recording_fetch(NULL, 3600 * SEC, &trace, &why);
    assert_int_equal(seteuid(own), 0);
    if (r < 0)
        fail_msg("%s", why.text);
}

static const struct trace_series *job_in(const char *queue, size_t number)
{
    for (const struct trace_series *job = trace.series; job < trace.series + trace.series_count;
         job++)
        if (strcmp(trace.queues[job->queue].name, queue) == 0 && number-- == 0)
            return job;
    fail_msg("queue %s has too few jobs", queue);
    abort();
}

static void run_jobs(struct session *session, int count)
{
    for (int i = 0; i < count; i++)
        run(session, STEPS(NOOP));
}

TEST(a_job_is_recorded_with_its_steps_terms_and_receipt)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.name = "=cam", .priority = 3, .cus = 2));
    gpuarb_buffer host, device = device_buffer(me, 4096);
    const struct trace_series *job;
    struct gpuarb_receipt receipt;

    host_buffer(me, 4096, &host);
    receipt = expect(me,
                     submit(me, queue,
                            STEPS(GPUARB_COPY(.to = device, .from = host, .bytes = 4096), NOOP,
                                  NOOP, GPUARB_COPY(.to = host, .from = device, .bytes = 8)),
                            OPTIONS(.priority = 4, .deadline_ns = 1)),
                     GPUARB_LATE);
    CTL(0, "record", "--last", "1h", "-o", scratch_path("last.jsonl"), "--json");
    trace = loaded(scratch_path("last.jsonl"));
    assert_int_equal(number_at("jobs"), trace.job_count);
    job = job_in("=cam", 0);
    assert_int_equal(trace.queues[job->queue].contract.priority, 3);
    assert_int_equal(trace.queues[job->queue].pid, getpid());
    assert_true(job->terms.priority == 4 && job->terms.deadline_ns == 1 && !job->leased);
    assert_int_equal(job->step_count, 3);
    assert_true(job->steps[0].kind == TRACE_UPLOAD && job->steps[0].amount == 4096);
    assert_true(job->steps[1].count == 2 && job->steps[2].kind == TRACE_DOWNLOAD);
    assert_string_equal(job->steps[1].name, "noop");
    assert_int_equal(job->receipt.outcome, TRACE_LATE);
    assert_int_equal(job->receipt.start_ns - job->release_ns,
                     receipt.start_ns - receipt.release_ns);
    assert_int_equal(job->receipt.end_ns - job->release_ns, receipt.end_ns - receipt.release_ns);
    assert_memory_equal(job->receipt.cus, &receipt.cu_mask, sizeof(receipt.cu_mask));

    CTL(0, "record", "--last", "1ns", "-o", scratch_path("last.jsonl"));
    assert_contains(printed.text, "no job");
}

TEST(dependencies_leases_and_holders_are_recorded_and_replayed)
{
    gpuarb_queue lease_client = open_queue(me, LEASED(.name = "lease_client"));
    gpuarb_queue first = open_queue(me, CONTRACT(.name = "first", .priority = -1));
    gpuarb_queue second = open_queue(me, CONTRACT(.name = "second", .priority = -1));
    gpuarb_job lease = begin_known_lease(me->client, lease_client);
    gpuarb_job held = submit(me, first, STEPS(NOOP), NULL);

    expect_pending(me, held);
    end_lease(me, lease, GPUARB_OK);
    expect(me, held, GPUARB_OK);
    expect(me, submit(me, second, STEPS(NOOP), OPTIONS(AFTER(held))), GPUARB_OK);
    CTL(0, "record", "--last", "1h", "-o", scratch_path("last.jsonl"));
    trace = loaded(scratch_path("last.jsonl"));
    assert_true(job_in("lease_client", 0)->leased && job_in("lease_client", 0)->steps->amount > 0);
    assert_string_equal(job_in("first", 0)->receipt.held_by, "lease_client");
    assert_int_equal(job_in("second", 0)->after_count, 1);
    assert_int_equal(job_in("second", 0)->after[0], job_in("first", 0)->id);

    CTL(0, "replay", scratch_path("last.jsonl"), "--simulate");
    CTL(0, "replay", scratch_path("last.jsonl"), "--csv", "-", "--private", "--backend", "cpu");
    assert_true(row_of("second,0").start_ns >= row_of("first,0").end_ns);
}

TEST(think_time_is_from_the_last_end)
{
    me->queue = open_queue(me, CONTRACT(.name = "loop"));
    run_jobs(me, 3);
    CTL(0, "record", "--last", "1h", "--loops", "closed", "-o", scratch_path("last.jsonl"));
    trace = loaded(scratch_path("last.jsonl"));
    assert_true(!job_in("loop", 0)->closed_loop && job_in("loop", 2)->closed_loop);
    assert_int_equal(job_in("loop", 2)->think_ns,
                     job_in("loop", 2)->release_ns - job_in("loop", 1)->receipt.end_ns);
}

TEST(a_job_too_varied_and_too_patient_for_a_trace_is_still_read)
{
    static struct gpuarb_step steps[3000];
    gpuarb_queue queue =
        open_queue(me, CONTRACT(.name = "varied", .deadline_ns = 300 * 86400 * SEC));
    size_t total = 0;

    for (uint32_t i = 0; i < ARRAY_SIZE(steps); i++)
        steps[i] = (struct gpuarb_step)GPUARB_LAUNCH(.kernel = "noop", .grid = { 1 + i % 2 },
                                                     .block = { 1 });
    expect(me, submit(me, queue, steps, ARRAY_SIZE(steps), NULL), GPUARB_OK);
    fetch_as(geteuid());
    for (size_t i = 0; i < job_in("varied", 0)->step_count; i++)
        total += job_in("varied", 0)->steps[i].count;
    assert_int_equal(total, ARRAY_SIZE(steps));
}

TEST(a_tenant_sees_only_its_own)
{
    struct session guest = connect_as(GUEST_UID);
    gpuarb_job blocker =
        start_blocker(me, open_queue(me, CONTRACT(.name = "secret", .priority = 9)), 0);
    gpuarb_job held =
        submit(&guest, open_queue(&guest, CONTRACT(.name = "own")), STEPS(NOOP), NULL);

    expect_pending(&guest, held);
    release_blocker(me, 0);
    expect(me, blocker, GPUARB_OK);
    expect(&guest, held, GPUARB_OK);
    gpuarb_disconnect(guest.client);

    fetch_as(GUEST_UID);
    assert_true(trace.queue_count == 1 && trace.tenant_count == 1 && trace.job_count == 1);
    assert_string_equal(job_in("own", 0)->receipt.held_by, "(another tenant)");
    fetch_as(0);
    assert_string_equal(job_in("own", 0)->receipt.held_by, "secret");
}

static uint64_t read_to_the_end(int socket, uint64_t *dropped)
{
    const Gpuarb__Recording *recording;
    uint64_t jobs = 0;

    do {
        Gpuarb__ReadRecord read = GPUARB__READ_RECORD__INIT;

        recording = raw_call(socket, &REQUEST(READ_RECORD, read_record, &read), -1)->recording;
        jobs += recording->n_jobs / recording->columns;
        *dropped += recording->dropped;
    } while (recording->read < recording->recorded);
    return jobs;
}

TEST(a_tenant_is_told_of_its_own_losses_alone)
{
    struct session guest = connect_as(GUEST_UID);
    uint64_t dropped = 0;
    int socket;

    assert_int_equal(seteuid(GUEST_UID), 0);
    socket = raw_greet(&shared_daemon);
    assert_int_equal(seteuid(0), 0);
    assert_int_equal(read_to_the_end(socket, &dropped), 0);
    run_jobs(&guest, 5);
    run_jobs(me, MORE_THAN_IT_HOLDS);
    run_jobs(&guest, 2);
    assert_int_equal(read_to_the_end(socket, &dropped), 2);
    assert_int_equal(dropped, 5);
    close(socket);
    gpuarb_disconnect(guest.client);
}

static bool file_holds(const char *path, const char *words)
{
    char *text = access(path, F_OK) == 0 ? read_file(path, NULL) : NULL;
    bool found = text && strstr(text, words);

    free(text);
    return found;
}

static pid_t start_recording(const char *socket, const char *path)
{
    const char *program = build_path("bin/gpuarbctl");
    pid_t pid;

    unlink(path);
    pid = fork_dependant(SIGKILL);
    if (pid == 0) {
        execl(program, program, "record", "--socket", socket, "-o", path, NULL);
        _exit(127);
    }
    await_true(file_holds(path, "device"));
    return pid;
}

TEST(a_stopped_reader_holds_up_nobody_and_its_losses_are_counted)
{
    const char *path = scratch_path("live.jsonl");
    pid_t reader = start_recording(shared_daemon.socket, path);

    freeze(reader);
    run_jobs(me, MORE_THAN_IT_HOLDS);
    kill(reader, SIGINT);
    kill(reader, SIGCONT);
    assert_int_equal(await_exit(reader), 0);
    trace = loaded(path);
    assert_true(trace.dropped > 0 && trace.job_count > 0 && !trace.cut.text[0]);
    assert_int_equal(trace.dropped + trace.job_count, MORE_THAN_IT_HOLDS);
    CTL(0, "record", "--last", "1h", "-o", path);
    assert_contains(printed.text, "reached back only");
}

TEST(a_recording_outlives_its_daemon)
{
    const char *path = scratch_path("live.jsonl");
    struct daemon daemon;
    struct session session;
    pid_t reader;

    daemon_start(&daemon, NULL);
    reader = start_recording(daemon.socket, path);
    session_open(&session, &daemon, 0);
    run_jobs(&session, 1);
    session_close(&session);
    await_true(file_holds(path, "receipt"));
    daemon_kill(&daemon);
    assert_int_equal(await_exit(reader), 1);
    CTL(0, "replay", "--simulate", path);
    assert_contains(printed.text, "cut short");
}

static void keep_working(struct lease_client *lease_client)
{
    for (int i = 0; i < 10; i++) {
        struct usage usage = { clock_now(), clock_now() + 10 * MSEC, .used_ns = 10 * MSEC };

        lease_client_count(lease_client, LAUNCH_PLAIN);
        sleep_until(usage.until_ns);
        lease_client_used(lease_client, 1, &usage);
        lease_client_heartbeat(lease_client);
    }
}

static bool has_two_instalments(struct lease_client *lease_client)
{
    const struct trace_queue *queue;

    keep_working(lease_client);
    fetch_as(geteuid());
    queue = trace_find_queue(&trace, "endless");
    return queue && queue->job_count >= 2;
}

static void
assert_a_later_recording_starts_with_its_first_instalment(struct lease_client *lease_client)
{
    const char *path = scratch_path("later.jsonl");
    pid_t reader = start_recording(shared_daemon.socket, path);

    await_true((keep_working(lease_client), file_holds(path, "receipt")));
    kill(reader, SIGINT);
    sleep_until(clock_now() + MSEC);
    kill(reader, SIGINT); /* as `timeout` does, through the process group */
    assert_int_equal(await_exit(reader), 0);
    trace_free(&trace);
    trace = loaded(path);
    assert_int_equal(job_in("endless", 0)->release_ns, 0);
}

TEST(an_endless_gated_job_is_recorded_in_instalments)
{
    Gpuarb__Contract contract = GPUARB__CONTRACT__INIT;
    int socket = raw_greet(&shared_daemon), page;
    struct lease_view view;
    struct lease_client lease_client;
    struct reason why;

    page = lease_client_init(&lease_client, &why);
    contract.name = "endless";
    contract.runner = GPUARB__RUNNER__RUNNER_GATE;
    lease_client.socket = socket;
    lease_client.queue =
        raw_call(socket, &REQUEST(OPEN_PAGED, open_paged, &contract), page)->queue->queue;
    assert_ok(lease_client_begin(&lease_client, &(struct lease_terms){ 1, .flags = LEASE_PACED },
                                 clock_now()));
    await_true((lease_client_check(&lease_client, &view, clock_now()), view.verdict == LEASE_GO));
    await_true(has_two_instalments(&lease_client));
    assert_true(job_in("endless", 0)->steps->count > 1);
    assert_true(job_in("endless", 1)->closed_loop && job_in("endless", 1)->think_ns == 0);
    assert_a_later_recording_starts_with_its_first_instalment(&lease_client);
    lease_client_free(&lease_client);
    close(page);
    close(socket);
}

TEST(mistakes_are_named_and_spare_an_earlier_file)
{
    const char *path = file_of("kept.jsonl", "old");
    struct daemon daemon;

    CTL(2, "record");
    CTL(2, "record", "-o", path, "--for", "1s", "--last", "1s");
    CTL(2, "record", "-o", path, "--for", "5");
    CTL(2, "record", "-o", path, "--last", "0");
    CTL(2, "record", "-o", path, "--loops", "shut");
    CTL(1, "record", "-o", "/dev/full");
    assert_contains(printed.text, "No space left");
    daemon_start(&daemon, "{\"flight_recorder\": \"0\"}");
    CTL(1, "record", "-o", path, "--socket", daemon.socket);
    assert_contains(printed.text, "the flight recorder is off");
    daemon_stop(&daemon);
    assert_true(file_holds(path, "old"));
    CTL(0, "record", "-o", "-", "--for", "1ms");
    assert_contains(printed.text, "{\"type\":\"end\"}");
}

#define RECORD_TEST(name) cmocka_unit_test_setup_teardown(name, session_setup, end_test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORD_TEST(a_job_is_recorded_with_its_steps_terms_and_receipt),
        RECORD_TEST(dependencies_leases_and_holders_are_recorded_and_replayed),
        RECORD_TEST(think_time_is_from_the_last_end),
        RECORD_TEST(a_job_too_varied_and_too_patient_for_a_trace_is_still_read),
        RECORD_TEST(a_tenant_sees_only_its_own),
        RECORD_TEST(a_tenant_is_told_of_its_own_losses_alone),
        RECORD_TEST(a_stopped_reader_holds_up_nobody_and_its_losses_are_counted),
        RECORD_TEST(a_recording_outlives_its_daemon),
        RECORD_TEST(an_endless_gated_job_is_recorded_in_instalments),
        RECORD_TEST(mistakes_are_named_and_spare_an_earlier_file),
    };

    return run_on_cpu(tests, CONFIG);
}
