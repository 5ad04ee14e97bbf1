/* Tests devices, CU masks and partitions, the sharing of streams, and the memory pool. */
#include <pthread.h>
#include <stdio.h>

#include "base/cgroup.h"
#include "core/cu_set.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    THREADS = 8,
    PRIORITIES = 6,
    QUEUES_EACH = 24 * PRIORITIES,
    WORDS = 64, /* how many words each of those queues fills */
};

TEST(every_device_answers_to_its_index_and_its_uuid)
{
    struct gpuarb_device device = { .size = sizeof(device) };
    struct gpuarb_granted granted = { .size = sizeof(granted) };
    gpuarb_queue queue;
    uint32_t count = 0;
    char index[16];

    for (; gpuarb_device_get(me->client, count, &device) == 0; count++) {
        const char *names[] = { index, device.uuid };

        assert_string_equal(device.backend, test_backend());
        snprintf(index, sizeof(index), "%u", count);
        for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
            assert_ok(
                gpuarb_queue_open(me->client, CONTRACT(.device = names[i]), &queue, &granted));
            assert_int_equal(granted.device, count);
            expect(me, submit(me, queue, STEPS(NOOP), NULL), GPUARB_OK);
        }
    }
    assert_true(count >= (backend_is("cpu") ? 2 : 1));
    assert_refused(gpuarb_device_get(me->client, count, &device), -ENODEV, "no device");
    assert_refused(gpuarb_queue_open(me->client, CONTRACT(.device = "GPU-none"), &queue, NULL),
                   -ENODEV, "GPU-none");
    assert_refused(gpuarb_queue_open(me->client, CONTRACT(.device = "77"), &queue, NULL), -ENODEV,
                   "77");
}

static struct cu_set set_of(const struct gpuarb_cu_mask *mask)
{
    struct cu_set set;

    memcpy(set.words, mask->words, sizeof(set.words));
    return set;
}

/* Bit i of `groups` selects the i-th group of cu_granule CUs. */
static struct gpuarb_cu_mask mask_of_groups(unsigned groups)
{
    struct gpuarb_cu_mask mask = { 0 };

    if (me->device.cu_granule == 0)
        skip();
    for (unsigned cu = 0; cu < 4 * me->device.cu_granule; cu++)
        if (groups >> (cu / me->device.cu_granule) & 1)
            mask.words[cu / 64] |= UINT64_C(1) << (cu % 64);
    return mask;
}

static size_t count_distinct(const uint32_t *ids, size_t count)
{
    size_t distinct = 0;

    for (size_t i = 0; i < count; i++) {
        size_t first = 0;

        while (ids[first] != ids[i])
            first++;
        distinct += first == i;
    }
    return distinct;
}

/*
 * Runs enough blocks to fill every CU, and checks that all ran on the CUs that the receipt names.
 */
static struct cu_set prove_cus(gpuarb_queue queue, const struct gpuarb_job_options *options)
{
    const uint32_t blocks = 8 * me->device.cus;
    gpuarb_buffer out;
    uint32_t *ran_on = host_buffer(me, blocks * sizeof(*ran_on), &out);
    const struct gpuarb_step step =
        GPUARB_LAUNCH(.kernel = "record_cus", .grid = { blocks }, .block = { 256 },
                      ARGS(GPUARB_POINTER(out), VALUE(uint64_t, 200 * USEC)));
    struct gpuarb_receipt receipt = expect(me, submit(me, queue, &step, 1, options), GPUARB_OK);
    struct cu_set granted = set_of(&receipt.cu_mask);

    /*
     * Only CUDA must use every CU. AMD's ids are not indices into the mask, and a busy host may
     * never schedule one of the CPU back end's CU threads.
     */
    assert_in_range(count_distinct(ran_on, blocks), backend_is("cuda") ? cu_set_count(&granted) : 1,
                    cu_set_count(&granted));
    for (uint32_t i = 0; i < blocks && !backend_is("hip"); i++)
        assert_true(ran_on[i] < CU_MAX && cu_set_has(&granted, ran_on[i]));
    return granted;
}

static void prove_mask(gpuarb_queue queue, const struct gpuarb_job_options *options,
                       const struct gpuarb_cu_mask *mask)
{
    struct cu_set used = prove_cus(queue, options);

    assert_memory_equal(used.words, mask->words, sizeof(used.words));
}

TEST(a_queue_has_the_whole_device_by_default)
{
    struct cu_set used = prove_cus(me->queue, NULL), all = cu_set_range(0, me->device.cus);

    assert_true(cu_set_equal(&used, &all));
}

TEST(masks_confine_queues_and_jobs)
{
    struct gpuarb_cu_mask odd = mask_of_groups(0xa), third = mask_of_groups(0x4);
    struct gpuarb_cu_mask last = mask_of_groups(0x8);
    gpuarb_queue queue = open_queue(me, CONTRACT(.cu_mask = &odd));

    prove_mask(queue, NULL, &odd);
    prove_mask(queue, OPTIONS(.cu_mask = &last), &last);
    prove_mask(me->queue, OPTIONS(.cu_mask = &third), &third);
    prove_mask(queue, NULL, &odd);
}

TEST(counts_confine_queues_and_jobs)
{
    const uint32_t granule = me->device.cu_granule;
    struct gpuarb_granted first = { .size = sizeof(first) }, second = first;
    struct cu_set a, b;
    gpuarb_queue queue;

    if (granule == 0)
        skip();
    assert_ok(gpuarb_queue_open(me->client, CONTRACT(.cus = granule + 1), &queue, &first));
    a = set_of(&first.cu_mask);
    assert_true(cu_set_count(&a) > granule);
    assert_int_equal(first.warning[0] != '\0', cu_set_count(&a) != granule + 1);
    prove_mask(queue, NULL, &first.cu_mask);

    assert_ok(gpuarb_queue_open(me->client, CONTRACT(.cus = granule + 1), &queue, &second));
    b = set_of(&second.cu_mask);
    assert_false(cu_set_intersects(&a, &b));

    b = prove_cus(me->queue, OPTIONS(.cus = granule + 1));
    assert_int_equal(cu_set_count(&b), cu_set_count(&a));
}

TEST(others_move_off_partitions_and_return)
{
    const struct gpuarb_contract *exclusive =
        CONTRACT(.flags = GPUARB_EXCLUSIVE, .cus = me->device.cu_granule);
    gpuarb_queue first = open_queue(me, exclusive), second = open_queue(me, exclusive);
    struct cu_set one = prove_cus(first, NULL), two = prove_cus(second, NULL);
    struct cu_set rest = prove_cus(me->queue, NULL);

    assert_false(cu_set_intersects(&one, &two));
    assert_false(cu_set_intersects(&rest, &one) || cu_set_intersects(&rest, &two));
    assert_int_equal(cu_set_count(&one) + cu_set_count(&two) + cu_set_count(&rest), me->device.cus);
    assert_memory_equal(queue_status(&shared_daemon, me->queue)->granted->cu_mask->words,
                        rest.words, cu_set_word_count(&rest) * sizeof(uint64_t));

    assert_ok(gpuarb_queue_close(me->client, first));
    assert_ok(gpuarb_queue_close(me->client, second));
    rest = prove_cus(me->queue, NULL);
    assert_int_equal(cu_set_count(&rest), me->device.cus);
}

TEST(a_running_job_moves_off_a_new_partition)
{
    static struct gpuarb_step steps[1000];
    const struct gpuarb_cu_mask taken = mask_of_groups(0x7);
    gpuarb_buffer out;
    uint32_t *ran_on = host_buffer(me, 16 * sizeof(*ran_on), &out);
    const struct gpuarb_step blocker = BLOCKER(me, 0), noop = NOOP;
    const struct gpuarb_step record =
        GPUARB_LAUNCH(.kernel = "record_cus", .grid = { 16 },
                      ARGS(GPUARB_POINTER(out), VALUE(uint64_t, MSEC)));
    gpuarb_queue partition;
    gpuarb_job job;

    cpu_only(); /* a GPU's driver may wait for the blocker before it makes a partition */
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
        steps[i] = i ? noop : blocker;
    steps[ARRAY_SIZE(steps) - 1] = record;
    job = submit(me, me->queue, steps, ARRAY_SIZE(steps), NULL);
    await_blocker(me, 0);
    partition = open_queue(me, CONTRACT(.flags = GPUARB_EXCLUSIVE, .cu_mask = &taken));
    expect(me, submit(me, partition, STEPS(NOOP), NULL), GPUARB_OK); /* syncs with the worker */
    release_blocker(me, 0);
    assert_int_equal(expect(me, job, GPUARB_OK).cu_mask.words[0] & taken.words[0], 0);
    for (size_t i = 0; i < 16; i++)
        assert_true(ran_on[i] >= 3);
}

TEST(a_partition_takes_nothing_that_was_promised)
{
    const struct gpuarb_cu_mask left = mask_of_groups(0x1), right = mask_of_groups(0x2);

    assert_refused(
        try_queue(me->client, CONTRACT(.flags = GPUARB_EXCLUSIVE, .cus = me->device.cus)), -EBUSY,
        "would fit");
    open_queue(me, CONTRACT(.flags = GPUARB_EXCLUSIVE, .cu_mask = &left));
    open_queue(me, CONTRACT(.period_ns = SEC, .budget_ns = MSEC, .cu_mask = &right));
    assert_refused(try_queue(me->client, CONTRACT(.flags = GPUARB_EXCLUSIVE, .cu_mask = &left)),
                   -EBUSY, "to itself");
    assert_refused(try_queue(me->client, CONTRACT(.flags = GPUARB_EXCLUSIVE, .cu_mask = &right)),
                   -EBUSY, "to itself");
}

TEST(a_prepared_job_follows_each_starts_mask)
{
    gpuarb_buffer out;
    uint32_t *ran_on = host_buffer(me, 16 * sizeof(*ran_on), &out);
    gpuarb_prepared prepared;
    gpuarb_job job;

    if (backend_is("hip"))
        skip();
    assert_ok(gpuarb_prepare(me->client, me->queue,
                             STEPS(GPUARB_LAUNCH(.kernel = "record_cus", .grid = { 16 },
                                                 ARGS(GPUARB_POINTER(out), VALUE(uint64_t, 0)))),
                             &prepared));
    for (unsigned round = 0; round < 24; round++) {
        struct gpuarb_cu_mask mask = mask_of_groups(1U << round % 3);

        assert_ok(gpuarb_start(me->client, prepared, OPTIONS(.cu_mask = &mask), &job));
        expect(me, job, GPUARB_OK);
        for (size_t i = 0; i < 16; i++)
            assert_int_equal(ran_on[i] / me->device.cu_granule, round % 3);
    }
}

TEST(only_disjoint_masks_run_at_once)
{
    struct gpuarb_cu_mask left = mask_of_groups(0x3), right = mask_of_groups(0xc);
    struct gpuarb_cu_mask middle = mask_of_groups(0x6);
    gpuarb_queue high = open_queue(me, CONTRACT(.priority = 10, .cu_mask = &left));
    gpuarb_queue beside = open_queue(me, CONTRACT(.cu_mask = &right));
    gpuarb_queue across = open_queue(me, CONTRACT(.priority = -10, .cu_mask = &middle));
    gpuarb_job blocker, held;

    /* Making a masked stream may wait for running kernels. */
    expect(me, submit(me, beside, STEPS(NOOP), NULL), GPUARB_OK);
    blocker = start_blocker(me, high, 0);
    held = submit(me, across, STEPS(APPEND(me, 2)), NULL);
    expect(me, submit(me, beside, STEPS(APPEND(me, 1)), NULL), GPUARB_OK);
    expect_pending(me, blocker);
    expect_pending(me, held);
    release_blocker(me, 0);
    expect(me, held, GPUARB_OK);
    assert_string_equal(log_text(me), "1 2");
}

struct submitter {
    pthread_t thread;
    gpuarb_buffer out;
    uint32_t index;
    int result;
};

/* A thread that opens QUEUES_EACH queues and submits a job to each. */
static void *open_queues_and_submit(void *argument)
{
    struct submitter *member = argument;

    for (uint32_t i = 0; i < QUEUES_EACH && member->result == 0; i++) {
        uint32_t first = (member->index * QUEUES_EACH + i) * WORDS;
        const struct gpuarb_step step =
            GPUARB_LAUNCH(.kernel = "iota", .elements = WORDS,
                          ARGS({ .buffer = member->out, .offset = first * sizeof(first) },
                               GPUARB_VALUE(first), VALUE(uint32_t, WORDS)));
        gpuarb_queue queue;

        member->result = gpuarb_queue_open(
            me->client, CONTRACT(.priority = (int32_t)(i % PRIORITIES)), &queue, NULL);
        if (member->result == 0)
            member->result = gpuarb_submit(me->client, queue, &step, 1, NULL, NULL);
    }
    return NULL;
}

static void run_submitters(gpuarb_buffer out)
{
    struct submitter members[THREADS];

    for (uint32_t i = 0; i < THREADS; i++) {
        members[i] = (struct submitter){ .out = out, .index = i };
        assert_int_equal(
            pthread_create(&members[i].thread, NULL, open_queues_and_submit, &members[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(members[i].thread, NULL);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(members[i].result, 0);
}

static void check_submitted_jobs(uint32_t *data)
{
    const Gpuarb__WorkerStatus *worker;

    for (size_t i = 0; i < THREADS * QUEUES_EACH; i++)
        expect(me, GPUARB_ANY_JOB, GPUARB_OK);
    assert_iota(data, 0, THREADS * QUEUES_EACH * WORDS);
    memset(data, 0, sizeof(*data) * THREADS * QUEUES_EACH * WORDS);
    worker = worker_status(&shared_daemon, me->queue);
    assert_in_range(worker->compute_streams + worker->transfer_streams, 1, worker->max_streams);
}

TEST(a_thousand_queues_share_a_few_streams)
{
    gpuarb_queue urgent = open_queue(me, CONTRACT(.priority = 90));
    gpuarb_buffer out;
    uint32_t *data = host_buffer(me, sizeof(*data) * THREADS * QUEUES_EACH * WORDS, &out);
    gpuarb_job blocker;

    run_submitters(out);
    check_submitted_jobs(data);

    /*
     * Repeat with the jobs waiting behind a blocker, which is released after the urgent job ends.
     */
    blocker =
        submit(me, open_queue(me, CONTRACT(.priority = PRIORITIES, .timeout_ns = 2 * TIMEOUT_NS)),
               STEPS(BLOCKER_FOR(me, 0, TIMEOUT_NS)), NULL);
    await_blocker(me, 0);
    run_submitters(out);
    expect(me, submit(me, urgent, STEPS(NOOP), NULL), GPUARB_OK);
    expect_pending(me, blocker);
    release_blocker(me, 0);
    expect(me, blocker, GPUARB_OK);
    check_submitted_jobs(data);
}

/*
 * Waits for the pool's figures, since the daemon may answer a free before the worker has done it.
 */
static void expect_pool(const struct daemon *daemon, gpuarb_queue queue, uint64_t used_gib,
                        uint64_t least_gib, uint64_t most_gib)
{
    await_true(worker_status(daemon, queue)->used_bytes == used_gib * GIB);
    await_true(worker_status(daemon, queue)->reserved_bytes <= most_gib * GIB);
    assert_in_range(worker_status(daemon, queue)->reserved_bytes, least_gib * GIB, most_gib * GIB);
}

static void cycle_30_gib(const struct daemon *daemon, uint64_t threshold_gib)
{
    struct session session;
    gpuarb_buffer buffers[20];
    uint64_t kept = MIN(threshold_gib, 30);

    if (me->device.memory_bytes < 36 * GIB)
        skip();
    session_open(&session, daemon, 0);
    assert_int_equal(worker_status(daemon, session.queue)->release_threshold_bytes,
                     threshold_gib * GIB);
    for (size_t i = 0; i < 20; i++)
        buffers[i] = device_buffer(&session, i % 2 ? GIB : 2 * GIB);
    expect_pool(daemon, session.queue, 30, 30, 30);

    for (size_t i = 1; i < 20; i += 2)
        assert_ok(gpuarb_buffer_free(session.client, buffers[i]));
    expect_pool(daemon, session.queue, 20, MAX(kept, 20), MAX(kept, 20));

    for (size_t i = 0; i < 20; i += 2)
        assert_ok(gpuarb_buffer_free(session.client, buffers[i]));
    /* Only whole slabs are freed. */
    expect_pool(daemon, session.queue, 0, kept ? kept - 1 : 0, kept);

    assert_ok(gpuarb_trim(session.client, session.queue, 4 * GIB));
    expect_pool(daemon, session.queue, 0, kept ? 3 : 0, 4);
    assert_ok(gpuarb_trim(session.client, session.queue, 0));
    expect_pool(daemon, session.queue, 0, 0, 0);
    session_close(&session);
}

TEST(the_pool_keeps_what_its_threshold_allows)
{
    cycle_30_gib(&shared_daemon, 24);
}

TEST(the_pool_follows_other_thresholds)
{
    const unsigned thresholds_gib[] = { 0, 8, 64 };

    cpu_only();
    for (size_t i = 0; i < ARRAY_SIZE(thresholds_gib); i++) {
        struct daemon daemon;
        char config[128];

        snprintf(config, sizeof(config),
                 "{\"release_threshold\": \"%uGiB\", \"cpu\": {\"memory\": \"64GiB\"}}",
                 thresholds_gib[i]);
        daemon_start(&daemon, config);
        cycle_30_gib(&daemon, thresholds_gib[i]);
        daemon_stop(&daemon);
    }
}

TEST(small_buffers_share_a_slab_without_overlap)
{
    gpuarb_buffer buffers[50], out;
    uint32_t *data = host_buffer(me, 50 * 4000, &out);

    for (uint32_t i = 0; i < 50; i++) {
        buffers[i] = device_buffer(me, 4000);
        run(me, STEPS(IOTA(buffers[i], 1000 * i, 1000)));
    }
    for (size_t i = 0; i < 50; i++)
        run(me, STEPS(GPUARB_COPY(.to = out, .to_offset = 4000 * i, .from = buffers[i],
                                  .bytes = 4000)));
    assert_iota(data, 0, 50000);
    assert_int_equal(worker_status(&shared_daemon, me->queue)->reserved_bytes, 32 * MIB);
}

TEST(more_memory_than_the_device_has_is_refused)
{
    gpuarb_buffer buffer;

    assert_refused(gpuarb_device_alloc(me->client, me->queue, 2 * me->device.memory_bytes, &buffer),
                   -ENOMEM, "memory");
    assert_true(gpuarb_device_alloc(me->client, me->queue, UINT64_MAX, &buffer) < 0);
    assert_working(me);
}

TEST(workers_share_the_memory_of_their_device)
{
    struct session first, second;
    struct daemon daemon;
    gpuarb_buffer held, more;

    cpu_only();
    daemon_start(&daemon, "{\"cpu\": {\"memory\": \"100MiB\"}}");
    session_open(&first, &daemon, GPUARB_ISOLATED);
    session_open(&second, &daemon, GPUARB_ISOLATED);
    held = device_buffer(&first, 90 * MIB);
    assert_refused(gpuarb_device_alloc(second.client, second.queue, 90 * MIB, &more), -ENOMEM,
                   "out of device memory");
    device_buffer(&second, MIB); /* fits, although a slab of the usual size would not */

    assert_ok(gpuarb_buffer_free(first.client, held));
    await_true(gpuarb_device_alloc(second.client, second.queue, 90 * MIB, &more) == 0);
    session_close(&first);
    session_close(&second);
    daemon_stop(&daemon);
}

TEST(cpu_devices_divide_the_ram)
{
    uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    struct daemon daemon;

    cpu_only();
    daemon_start(&daemon, "{\"cpu\": {\"devices\": 4}}");
    assert_int_equal(daemon_status(&daemon)->devices[3]->memory_bytes,
                     MIN(ram, cgroup_memory_limit(OWN_CGROUPS)) / 4);
    daemon_stop(&daemon);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(every_device_answers_to_its_index_and_its_uuid),
        SESSION_TEST(a_queue_has_the_whole_device_by_default),
        SESSION_TEST(masks_confine_queues_and_jobs),
        SESSION_TEST(counts_confine_queues_and_jobs),
        SESSION_TEST(others_move_off_partitions_and_return),
        SESSION_TEST(a_running_job_moves_off_a_new_partition),
        SESSION_TEST(a_partition_takes_nothing_that_was_promised),
        SESSION_TEST(a_prepared_job_follows_each_starts_mask),
        SESSION_TEST(only_disjoint_masks_run_at_once),
        SESSION_TEST(a_thousand_queues_share_a_few_streams),
        SESSION_TEST(the_pool_keeps_what_its_threshold_allows),
        SESSION_TEST(the_pool_follows_other_thresholds),
        SESSION_TEST(small_buffers_share_a_slab_without_overlap),
        SESSION_TEST(more_memory_than_the_device_has_is_refused),
        cmocka_unit_test(workers_share_the_memory_of_their_device),
        cmocka_unit_test(cpu_devices_divide_the_ram),
    };

    return run_with_daemon(tests, "{\"release_threshold\": \"24GiB\","
                                  " \"cpu\": {\"devices\": 2, \"cus\": 4, \"memory\": \"64GiB\"}}");
}
