/* Buffers and jobs that pass between the clients of a named context. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/integration/leasing.h"

enum {
    COUNT = 1024,
    BYTES = COUNT * sizeof(uint32_t),
    ONE_TENANT = 61001,
    OTHER_TENANT = 61002,
};

/* The rules put two tenants in one context, whose name the other tests give for themselves. */
#define CONFIG                                                                                     \
    "{\"cpu\": {\"cus\": 4}, \"rules\": [{\"user\": \"61001\", \"context\": \"" TEST_CONTEXT       \
    "\"}, {\"user\": \"61002\", \"context\": \"" TEST_CONTEXT "\"}]}"

struct tokens {
    char buffer[GPUARB_TOKEN_BYTES], finished[GPUARB_TOKEN_BYTES], pending[GPUARB_TOKEN_BYTES];
};

static gpuarb_job import_job(struct session *to, const char *token)
{
    gpuarb_job imported;

    assert_ok(gpuarb_job_import(to->client, token, &imported));
    return imported;
}

static gpuarb_job pass_job(struct session *from, gpuarb_job job, struct session *to)
{
    char token[GPUARB_TOKEN_BYTES];

    assert_ok(gpuarb_job_export(from->client, job, token));
    return import_job(to, token);
}

static gpuarb_buffer pass_buffer(struct session *from, gpuarb_buffer buffer, struct session *to,
                                 void **data)
{
    char token[GPUARB_TOKEN_BYTES];
    uint64_t bytes;

    assert_ok(gpuarb_buffer_export(from->client, buffer, token));
    assert_ok(gpuarb_buffer_import(to->client, to->queue, token, &buffer, &bytes, data));
    assert_int_equal(bytes, BYTES);
    return buffer;
}

static gpuarb_job follow(struct session *session, gpuarb_job earlier)
{
    return submit(session, session->queue, STEPS(NOOP), OPTIONS(AFTER(earlier)));
}

static const uint32_t *download(struct session *session, gpuarb_buffer buffer)
{
    gpuarb_buffer host;
    const uint32_t *data = host_buffer(session, BYTES, &host);

    run(session, STEPS(GPUARB_COPY(.to = host, .from = buffer, .bytes = BYTES)));
    return data;
}

TEST(a_device_buffer_is_shared_until_its_last_user_frees_it)
{
    struct session other = connect_in_context(NULL);
    gpuarb_buffer original = device_buffer(me, BYTES), again;
    void *data = &other;
    gpuarb_buffer imported = pass_buffer(me, original, &other, &data);
    char token[GPUARB_TOKEN_BYTES];

    assert_null(data);
    run(me, STEPS(IOTA(original, 7, COUNT)));
    assert_ok(gpuarb_buffer_free(me->client, original));
    run(me, STEPS(IOTA(device_buffer(me, BYTES), 99, COUNT)));
    assert_iota(download(&other, imported), 7, COUNT);
    assert_refused(gpuarb_submit(other.client, other.queue,
                                 STEPS(GPUARB_FILL(.to = imported, .bytes = BYTES + 1)), NULL,
                                 NULL),
                   -ERANGE, "out of range");

    assert_ok(gpuarb_buffer_export(other.client, imported, token));
    assert_ok(gpuarb_buffer_free(other.client, imported));
    assert_refused(gpuarb_buffer_import(me->client, me->queue, token, &again, NULL, NULL), -ESTALE,
                   "freed");
    gpuarb_disconnect(other.client);
}

TEST(a_host_buffer_is_mapped_by_its_importer_with_and_without_rings)
{
    struct session other = connect_in_context(NULL);
    gpuarb_buffer original, imported;
    uint32_t *ours = host_buffer(me, BYTES, &original);
    size_t descriptors = count_descriptors(getpid());
    gpuarb_prepared prepared;
    void *theirs;

    for (uint32_t round = 1; round <= 2; round++) {
        for (int i = 0; i < 50; i++) /* their receipts compete with the reply */
            submit(&other, other.queue, STEPS(NOOP), NULL);
        imported = pass_buffer(me, original, &other, &theirs);
        *ours = round;
        assert_int_equal(*(uint32_t *)theirs, round);
        run(&other, STEPS(IOTA(imported, 10 * round, COUNT)));
        assert_iota(ours, 10 * round, COUNT);
        assert_ok(gpuarb_buffer_free(other.client, imported));
        assert_ok(gpuarb_prepare(other.client, other.queue, STEPS(NOOP), &prepared));
    }
    assert_int_equal(count_descriptors(getpid()), descriptors);
    gpuarb_disconnect(other.client);
}

struct traffic {
    gpuarb_client *client;
    gpuarb_prepared prepared;
    atomic_bool stop, gave_up;
};

static void *keep_ring_busy(void *data)
{
    int64_t until = clock_now() + TIMEOUT_NS;
    struct traffic *traffic = data;
    gpuarb_job job;

    while (!traffic->stop && !traffic->gave_up)
        traffic->gave_up = gpuarb_start(traffic->client, traffic->prepared, NULL, &job) ||
                           gpuarb_wait(traffic->client, job, TIMEOUT_NS, NULL) ||
                           clock_now() > until;
    return NULL;
}

TEST(a_host_buffer_arrives_while_another_thread_keeps_the_ring_busy)
{
    struct session other = connect_in_context(NULL);
    gpuarb_queue polled = open_queue(&other, CONTRACT(.flags = GPUARB_BUSY_POLL));
    struct traffic traffic = { .client = other.client };
    gpuarb_buffer original;
    pthread_t thread;
    void *data;

    host_buffer(me, BYTES, &original);
    assert_ok(gpuarb_prepare(other.client, polled, STEPS(NOOP), &traffic.prepared));
    assert_int_equal(pthread_create(&thread, NULL, keep_ring_busy, &traffic), 0);
    for (int i = 0; i < 20; i++)
        pass_buffer(me, original, &other, &data);
    traffic.stop = true;
    pthread_join(thread, NULL);
    assert_false(traffic.gave_up);
    gpuarb_disconnect(other.client);
}

TEST(a_chain_is_queued_ahead_and_lends_its_urgency_to_its_first_job)
{
    struct session detector = connect_in_context(NULL), planner = connect_in_context(NULL);
    gpuarb_queue mapper = open_queue(me, LEASED(.priority = 5));
    gpuarb_job mapping = begin_known_lease(me->client, mapper);
    gpuarb_job first = submit(me, me->queue, STEPS(NOOP), NULL);
    gpuarb_job second = follow(&detector, pass_job(me, first, &detector)), third;
    gpuarb_job imported = pass_job(&detector, second, &planner);
    struct gpuarb_receipt receipts[3];

    expect_pending(me, first);
    expect_pending(&detector, second);
    third = submit(&planner, planner.queue, STEPS(NOOP), OPTIONS(.priority = 9, AFTER(imported)));
    receipts[2] = expect(&planner, third, GPUARB_OK);
    receipts[1] = expect(&detector, second, GPUARB_OK);
    receipts[0] = expect(me, first, GPUARB_OK);
    assert_true(receipts[0].grant_ns < receipts[1].grant_ns);
    assert_true(receipts[1].grant_ns < receipts[2].grant_ns);
    end_lease(me, mapping, GPUARB_OK);
    gpuarb_disconnect(detector.client);
    gpuarb_disconnect(planner.client);
}

TEST(a_job_can_come_after_another_clients_lease)
{
    struct session other = connect_in_context(NULL);
    gpuarb_job lease = begin_lease(me->client, open_queue(me, LEASED(.priority = -5)));
    gpuarb_job imported = pass_job(me, lease, &other), job = follow(&other, imported);

    expect_pending(&other, job);
    assert_refused(gpuarb_cancel(other.client, imported), -EPERM, "only its owner");
    assert_refused(gpuarb_wait(other.client, imported, 0, NULL), -ENOENT, "job 1");
    end_lease(me, lease, GPUARB_OK);
    expect(&other, job, GPUARB_OK);
    gpuarb_disconnect(other.client);
}

TEST(an_outcome_reaches_dependants_whenever_they_are_submitted)
{
    struct session other = connect_in_context(NULL);
    gpuarb_job blocker = start_blocker(me, me->queue, 0), doomed = follow(me, blocker);
    gpuarb_job imported = pass_job(me, doomed, &other), early = follow(&other, imported);
    char token[GPUARB_TOKEN_BYTES];

    assert_ok(gpuarb_job_export(me->client, doomed, token));
    assert_ok(gpuarb_cancel(me->client, doomed));
    release_blocker(me, 0);
    expect(me, doomed, GPUARB_CANCELLED);
    expect(me, blocker, GPUARB_OK);
    assert_contains(expect(&other, early, GPUARB_CANCELLED).reason, "imported job 1, which was");
    expect(&other, follow(&other, imported), GPUARB_CANCELLED);
    expect(&other, follow(&other, import_job(&other, token)), GPUARB_CANCELLED);
    expect(&other, follow(&other, pass_job(me, doomed, &other)), GPUARB_CANCELLED);
    expect(&other, follow(&other, pass_job(me, blocker, &other)), GPUARB_OK);
    gpuarb_disconnect(other.client);
}

/* Fills a buffer, queues a job behind the parent's, reports their tokens and waits to be killed. */
static void be_producer(const char *parents_job, int pipe)
{
    struct tokens tokens;
    gpuarb_job earlier, filling, pending;
    gpuarb_client *client;
    gpuarb_buffer buffer;
    gpuarb_queue queue;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (gpuarb_connect(NULL, &client) || gpuarb_queue_open(client, NULL, &queue, NULL) ||
        gpuarb_device_alloc(client, queue, BYTES, &buffer) ||
        gpuarb_submit(client, queue, STEPS(IOTA(buffer, 5, COUNT)), NULL, &filling) ||
        gpuarb_wait(client, filling, TIMEOUT_NS, NULL) ||
        gpuarb_job_import(client, parents_job, &earlier) ||
        gpuarb_submit(client, queue, STEPS(NOOP), OPTIONS(AFTER(earlier)), &pending) ||
        gpuarb_buffer_export(client, buffer, tokens.buffer) ||
        gpuarb_job_export(client, filling, tokens.finished) ||
        gpuarb_job_export(client, pending, tokens.pending))
        fprintf(stderr, "the producer: %s\n", gpuarb_error());
    else if (write(pipe, &tokens, sizeof(tokens)) > 0)
        pause();
    _exit(EXIT_FAILURE);
}

static void expect_orphaned(gpuarb_job job)
{
    struct gpuarb_receipt receipt = expect(me, job, GPUARB_FAILED);

    assert_int_equal(receipt.error, -EOWNERDEAD);
    assert_contains(receipt.reason, "whose producer died");
}

TEST(a_producers_death_fails_its_dependants_and_frees_nothing_in_use)
{
    gpuarb_job lease = begin_known_lease(me->client, open_queue(me, LEASED(.priority = -5)));
    struct session planner = connect_in_context(NULL);
    char token[GPUARB_TOKEN_BYTES];
    gpuarb_job second, third;
    struct tokens tokens;
    gpuarb_buffer buffer;
    pid_t producer;
    int ends[2];

    assert_ok(gpuarb_job_export(me->client, lease, token));
    assert_int_equal(pipe(ends), 0);
    producer = fork();
    if (producer == 0)
        be_producer(token, ends[1]);
    close(ends[1]);
    assert_int_equal(read(ends[0], &tokens, sizeof(tokens)), sizeof(tokens));
    close(ends[0]);
    assert_ok(gpuarb_buffer_import(me->client, me->queue, tokens.buffer, &buffer, NULL, NULL));
    second = follow(me, import_job(me, tokens.pending));
    third = follow(&planner, pass_job(me, second, &planner));

    kill(producer, SIGKILL);
    await_exit(producer);
    expect_orphaned(second);
    expect(&planner, third, GPUARB_FAILED);
    expect_orphaned(follow(me, import_job(me, tokens.pending)));
    expect(me, follow(me, import_job(me, tokens.finished)), GPUARB_OK);
    assert_ok(gpuarb_trim(me->client, me->queue, 0));
    assert_iota(download(me, buffer), 5, COUNT);
    end_lease(me, lease, GPUARB_OK);
    gpuarb_disconnect(planner.client);
}

TEST(a_token_works_only_whole_and_in_its_own_context)
{
    struct session stranger = connect_in_context("mapper"), loner = connect_in_context("");
    gpuarb_buffer buffer = device_buffer(me, BYTES);
    char token[GPUARB_TOKEN_BYTES], line[GPUARB_TOKEN_BYTES + 3];
    gpuarb_job job = run(me, STEPS(NOOP)).job;

    assert_ok(gpuarb_buffer_export(me->client, buffer, token));
    assert_refused(
        gpuarb_buffer_import(stranger.client, stranger.queue, token, &buffer, NULL, NULL), -EPERM,
        "from context \"test\", and this client's is \"mapper\"");
    assert_refused(gpuarb_job_import(me->client, token, &job), -EINVAL, "a buffer's, not a job's");
    assert_refused(gpuarb_job_export(me->client, job + 100, token), -ENOENT, "never submitted");

    assert_ok(gpuarb_job_export(me->client, job, token));
    assert_refused(gpuarb_job_import(stranger.client, token, &job), -EPERM, "from context");
    assert_refused(gpuarb_job_import(loner.client, token, &job), -EPERM, "GPUARB_CONTEXT");
    assert_refused(gpuarb_job_export(loner.client, run(&loner, STEPS(NOOP)).job, line), -EPERM,
                   "named context");
    for (size_t i = strlen("job-"); token[i]; i++) {
        memcpy(line, token, sizeof(token));
        line[i] = token[i] == '0' ? '1' : '0';
        assert_refused(gpuarb_job_import(me->client, line, &job), -ESTALE, "does not know");
        line[i] = '\0';
        assert_refused(gpuarb_job_import(me->client, line, &job), -EINVAL, "not a job's token");
    }
    snprintf(line, sizeof(line), " %s\r\n", token);
    import_job(me, line);
    gpuarb_disconnect(stranger.client);
    gpuarb_disconnect(loner.client);
}

TEST(tenants_share_through_a_rules_context_and_leave_each_other_nothing)
{
    struct session one = connect_as(ONE_TENANT), other = connect_as(OTHER_TENANT);
    gpuarb_buffer original = device_buffer(&one, BYTES), imported;
    char token[GPUARB_TOKEN_BYTES];
    const uint32_t zeros[COUNT] = { 0 };

    device_buffer(&one, BYTES); /* keeps the slab */
    assert_ok(gpuarb_buffer_export(one.client, original, token));
    assert_refused(gpuarb_buffer_import(me->client, me->queue, token, &imported, NULL, NULL),
                   -EPERM, "also called \"test\"");
    imported = pass_buffer(&one, original, &other, NULL);
    run(&other, STEPS(IOTA(imported, 3, COUNT)));
    assert_iota(download(&one, original), 3, COUNT);
    assert_ok(gpuarb_buffer_free(one.client, original));
    assert_ok(gpuarb_buffer_free(other.client, imported));
    assert_memory_equal(download(&one, device_buffer(&one, BYTES)), zeros, BYTES);
    gpuarb_disconnect(one.client);
    gpuarb_disconnect(other.client);
}

TEST(imports_of_a_job_and_tokens_of_ended_jobs_are_bounded)
{
    gpuarb_job lease = begin_lease(me->client, open_queue(me, LEASED())), job;
    char first[GPUARB_TOKEN_BYTES], later[GPUARB_TOKEN_BYTES];

    cpu_only();
    assert_ok(gpuarb_job_export(me->client, lease, first));
    for (int i = 0; i < 64; i++)
        import_job(me, first);
    assert_refused(gpuarb_job_import(me->client, first, &job), -E2BIG, "at most 64");
    end_lease(me, lease, GPUARB_OK);
    for (int i = 1; i < 4096; i++)
        assert_ok(gpuarb_job_export(me->client, lease, later));
    import_job(me, first);
    assert_ok(gpuarb_job_export(me->client, lease, later));
    assert_refused(gpuarb_job_import(me->client, first, &job), -ESTALE, "long ago");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(a_device_buffer_is_shared_until_its_last_user_frees_it),
        SESSION_TEST(a_host_buffer_is_mapped_by_its_importer_with_and_without_rings),
        SESSION_TEST(a_host_buffer_arrives_while_another_thread_keeps_the_ring_busy),
        SESSION_TEST(a_chain_is_queued_ahead_and_lends_its_urgency_to_its_first_job),
        SESSION_TEST(a_job_can_come_after_another_clients_lease),
        SESSION_TEST(an_outcome_reaches_dependants_whenever_they_are_submitted),
        SESSION_TEST(a_producers_death_fails_its_dependants_and_frees_nothing_in_use),
        SESSION_TEST(a_token_works_only_whole_and_in_its_own_context),
        SESSION_TEST(tenants_share_through_a_rules_context_and_leave_each_other_nothing),
        SESSION_TEST(imports_of_a_job_and_tokens_of_ended_jobs_are_bounded),
    };

    return run_with_daemon(tests, CONFIG);
}
