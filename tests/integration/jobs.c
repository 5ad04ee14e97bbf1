/* Jobs compute the right results, and their receipts are accurate. */
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

/* How far a device's timestamps may differ from the host's clock. */
#define CLOCK_SLACK_NS (backend_is("cpu") ? 0 : MSEC)

TEST(upload_launch_download)
{
    const uint32_t n = 100003;
    const size_t bytes = n * sizeof(float);
    gpuarb_buffer host, x = device_buffer(me, bytes), y = device_buffer(me, bytes);
    float *data = host_buffer(me, bytes, &host);

    for (uint32_t i = 0; i < n; i++)
        data[i] = (float)i;
    run(me, STEPS(GPUARB_COPY(.to = x, .from = host, .bytes = bytes),
                  GPUARB_COPY(.to = y, .from = x, .bytes = bytes),
                  GPUARB_LAUNCH(.kernel = "saxpy", .elements = n,
                                ARGS(GPUARB_POINTER(y), GPUARB_POINTER(x), VALUE(float, 2),
                                     GPUARB_VALUE(n))),
                  GPUARB_COPY(.to = host, .from = y, .bytes = bytes)));
    for (uint32_t i = 0; i < n; i++)
        assert_int_equal((uint32_t)data[i], 3 * i);
}

TEST(a_receipt_has_its_times_in_order)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.deadline_ns = 60 * SEC));
    int64_t before = clock_now();
    gpuarb_job job = submit(
        me, queue, STEPS(GPUARB_LAUNCH(.kernel = "spin", ARGS(VALUE(uint64_t, 5 * MSEC)))), NULL);
    struct gpuarb_receipt receipt = expect(me, job, GPUARB_OK);

    assert_int_equal(receipt.job, job);
    assert_int_equal(receipt.queue.id, queue.id);
    assert_int_equal(receipt.flags, 0);
    assert_in_range(receipt.release_ns, before, receipt.grant_ns);
    assert_in_range(receipt.grant_ns, before, receipt.start_ns + CLOCK_SLACK_NS);
    assert_in_range(receipt.end_ns, receipt.start_ns + 4 * MSEC, clock_now() + CLOCK_SLACK_NS);
    assert_int_equal(receipt.deadline_ns, receipt.release_ns + 60 * SEC);
}

static void check_mixed_arguments(gpuarb_module module)
{
    const struct mixed_struct by_value = { 9, UINT64_C(1) << 40, 0.25F, -77 };
    const double expected[MIXED_RESULTS] = {
        200, -300, 1.5, -2.5, 0x1p50, -5, 9, 0x1p40, .25, -77
    };
    gpuarb_buffer out;
    double *results = host_buffer(me, sizeof(expected), &out);

    run(me,
        STEPS(GPUARB_LAUNCH(.module = module, .kernel = "mixed", .block = { 1 },
                            ARGS(VALUE(uint8_t, 200), GPUARB_POINTER(out), VALUE(int16_t, -300),
                                 VALUE(double, 1.5), VALUE(float, -2.5F), GPUARB_VALUE(by_value),
                                 VALUE(uint64_t, UINT64_C(1) << 50), VALUE(int8_t, -5)))));
    assert_memory_equal(results, expected, sizeof(expected));
}

/* Checks that the module image loads and runs, and that its first half alone is refused. */
static void check_image(const char *path)
{
    gpuarb_module module;
    size_t size;
    char *image = read_file(path, &size);

    assert_int_equal(gpuarb_module_load(me->client, me->queue, image, size / 2, &module), -ENOEXEC);
    assert_true(strlen(gpuarb_error()) > 10);
    assert_ok(gpuarb_module_load(me->client, me->queue, image, size, &module));
    free(image);
    check_mixed_arguments(module);
    assert_ok(gpuarb_module_unload(me->client, module));
}

TEST(an_own_module_takes_every_kind_of_argument)
{
    check_image(module_path(&me->device, "testing"));
}

static void check_nvidia_image(const char *suffix)
{
    const char *path = build_path("kernels/testing.%s", suffix);

    if (strcmp(me->device.architecture, "sm_90") != 0 || access(path, R_OK) < 0)
        skip();
    check_image(path);
}

TEST(a_cubin_runs)
{
    check_nvidia_image("cubin");
}

TEST(a_fatbin_runs)
{
    check_nvidia_image("fatbin");
}

static void assert_index(const uint32_t index[3], const uint32_t size[3], uint32_t linear)
{
    assert_int_equal(index[0], linear % size[0]);
    assert_int_equal(index[1], linear / size[0] % size[1]);
    assert_int_equal(index[2], linear / size[0] / size[1]);
}

TEST(grids_and_blocks_have_three_dimensions)
{
    const uint32_t grid[3] = { 3, 4, 5 }, block[3] = { 4, 3, 2 }, threads = 24, all = 60 * threads;
    gpuarb_buffer out;
    struct indices *seen = host_buffer(me, all * sizeof(*seen), &out);

    run(me,
        STEPS(GPUARB_LAUNCH(.module = me->module, .kernel = "record_indices", .grid = { 3, 4, 5 },
                            .block = { 4, 3, 2 }, ARGS(GPUARB_POINTER(out)))));
    for (uint32_t i = 0; i < all; i++) {
        assert_index(seen[i].thread, block, i % threads);
        assert_index(seen[i].block, grid, i / threads);
        assert_memory_equal(seen[i].block_size, block, sizeof(block));
        assert_memory_equal(seen[i].grid_size, grid, sizeof(grid));
    }
}

TEST(a_launch_by_elements_has_just_enough_blocks)
{
    gpuarb_buffer out;
    struct indices *seen = host_buffer(me, 4096 * sizeof(*seen), &out);
    struct gpuarb_step launch = GPUARB_LAUNCH(.module = me->module, .kernel = "record_indices",
                                              .elements = 1025, ARGS(GPUARB_POINTER(out)));

    run(me, &launch, 1);
    assert_int_equal(seen[1024].grid_size[0], divide_up(1025, MAX(seen->block_size[0], 1)));

    launch.block[0] = 32;
    run(me, &launch, 1);
    assert_int_equal(seen[1024].block_size[0], 32);
    assert_int_equal(seen[1024].grid_size[0], 33);
}

TEST(blocks_have_dynamic_shared_memory)
{
    const uint32_t words = 14000, blocks = 5; /* past CUDA's default of 48 KiB */
    gpuarb_buffer buffer;
    uint32_t *data = host_buffer(me, sizeof(*data) * blocks * words, &buffer);

    run(me, STEPS(IOTA(buffer, 0, blocks * words),
                  GPUARB_LAUNCH(.module = me->module, .kernel = "reverse_shared",
                                .grid = { blocks }, .block = { 64 }, .shared_bytes = 4 * words,
                                ARGS(GPUARB_POINTER(buffer), GPUARB_VALUE(words)))));
    for (uint32_t i = 0; i < blocks * words; i++)
        assert_int_equal(data[i], i / words * words + words - 1 - i % words);
}

TEST(a_running_kernel_shares_a_host_buffer)
{
    gpuarb_job job = start_blocker(me, me->queue, 1);

    assert_int_equal(me->blockers[0].begun, 0);
    expect_pending(me, job);
    release_blocker(me, 1);
    expect(me, job, GPUARB_OK);
}

TEST(copies_and_fills_keep_to_their_ranges)
{
    const size_t bytes = 40 * MIB + 13;
    gpuarb_buffer in, out, a = device_buffer(me, bytes), b = device_buffer(me, bytes);
    uint8_t *source = host_buffer(me, bytes, &in), *result = host_buffer(me, bytes, &out);
    uint8_t *model = malloc(bytes);

    assert_non_null(model);
    for (size_t at = 0; at < bytes; at += 61)
        source[at] = (uint8_t)hash_mix(0, at);
    run(me,
        STEPS(
            GPUARB_FILL(.to = b, .bytes = bytes, .value = 0xa5),
            GPUARB_COPY(.to = a, .to_offset = 3, .from = in, .from_offset = 1, .bytes = bytes - 3),
            GPUARB_COPY(.to = b, .to_offset = 7, .from = a, .from_offset = 5, .bytes = bytes - 20),
            GPUARB_FILL(.to = b, .to_offset = MIB + 1, .bytes = 9 * MIB + 2, .value = 1),
            GPUARB_COPY(.to = out, .from = b, .bytes = bytes),
            GPUARB_FILL(.to = out, .to_offset = 11, .bytes = 5, .value = 2),
            GPUARB_COPY(.to = out, .to_offset = 99, .from = in, .bytes = 1001)));

    memset(model, 0xa5, bytes);
    memcpy(model + 7, source + 3, bytes - 20);
    memset(model + MIB + 1, 1, 9 * MIB + 2);
    memset(model + 11, 2, 5);
    memcpy(model + 99, source, 1001);
    assert_int_equal(memcmp(result, model, bytes), 0);
    free(model);
}

TEST(a_job_keeps_its_buffer_and_module_alive)
{
    gpuarb_buffer out, scratch = device_buffer(me, 4000);
    uint32_t *data = host_buffer(me, 4000, &out);
    gpuarb_job job = submit(me, me->queue,
                            STEPS(BLOCKER(me, 0), IOTA(scratch, 5, 1000), APPEND(me, 1),
                                  GPUARB_COPY(.to = out, .from = scratch, .bytes = 4000)),
                            NULL);

    assert_ok(gpuarb_buffer_free(me->client, scratch));
    assert_ok(gpuarb_module_unload(me->client, me->module));
    release_blocker(me, 0);
    expect(me, job, GPUARB_OK);
    assert_iota(data, 5, 1000);
    assert_string_equal(log_text(me), "1");
}

TEST(a_patch_lasts_for_one_start)
{
    gpuarb_prepared prepared;
    uint64_t graphs = worker_status(&shared_daemon, me->queue)->graph_launches;

    assert_ok(gpuarb_prepare(me->client, me->queue,
                             STEPS(APPEND(me, 1), NOOP, NOOP, NOOP, NOOP, NOOP, APPEND(me, 2)),
                             &prepared));
    for (uint32_t tag = 100; tag < 300; tag++) {
        struct gpuarb_patch patch = { .step = 6, .arg = 1, &tag, sizeof(tag) };

        assert_ok(gpuarb_start(me->client, prepared,
                               OPTIONS(.patches = &patch, .patch_count = tag % 3 != 0), NULL));
    }
    for (gpuarb_job job = 1; job <= 200; job++)
        expect(me, job, GPUARB_OK);
    assert_int_equal(me->log[0], 400);
    for (uint32_t i = 0; i < 200; i++) {
        assert_int_equal(me->log[1 + 2 * i], 1);
        assert_int_equal(me->log[2 + 2 * i], (100 + i) % 3 ? 100 + i : 2);
    }
    if (backend_is("cuda"))
        await_true(worker_status(&shared_daemon, me->queue)->graph_launches > graphs);
}

TEST(steps_are_timed_on_request)
{
    struct gpuarb_span spans[4];
    struct gpuarb_receipt receipt = GPUARB_INIT(gpuarb_receipt, .steps = spans, .max_steps = 4);
    const struct gpuarb_step steps[] = {
        NOOP,
        GPUARB_LAUNCH(.kernel = "spin", ARGS(VALUE(uint64_t, 3 * MSEC))),
        GPUARB_FILL(.to = device_buffer(me, MIB), .bytes = MIB),
    };

    submit(me, me->queue, steps, 3, OPTIONS(.flags = GPUARB_STEP_TIMES));
    assert_ok(gpuarb_wait(me->client, GPUARB_ANY_JOB, TIMEOUT_NS, &receipt));
    assert_int_equal(receipt.step_count, 3);
    assert_int_equal(spans[0].start_ns, receipt.start_ns);
    assert_int_equal(spans[2].end_ns, receipt.end_ns);
    assert_true(spans[1].end_ns - spans[1].start_ns > 2 * MSEC);
    for (size_t i = 1; i < 3; i++)
        assert_in_range(spans[i].start_ns, spans[i - 1].end_ns - CLOCK_SLACK_NS, spans[i].end_ns);

    submit(me, me->queue, steps, 3, NULL);
    assert_ok(gpuarb_wait(me->client, GPUARB_ANY_JOB, TIMEOUT_NS, &receipt));
    assert_int_equal(receipt.step_count, 0);
}

/*
 * This job is so long that its request needs a memfd and its receipt is sent in fragments. The test
 * runs it first over the socket and then over the rings.
 */
TEST(the_longest_job_runs)
{
    gpuarb_queue long_timeout = open_queue(me, CONTRACT(.timeout_ns = TIMEOUT_NS));
    static struct gpuarb_step steps[STEPS_MAX + 1];
    static struct gpuarb_span spans[STEPS_MAX];
    struct gpuarb_receipt receipt =
        GPUARB_INIT(gpuarb_receipt, .steps = spans, .max_steps = STEPS_MAX);
    const struct gpuarb_job_options *timed = OPTIONS(.flags = GPUARB_STEP_TIMES);
    gpuarb_prepared prepared;

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
        steps[i] = (struct gpuarb_step)NOOP;
    assert_refused(gpuarb_submit(me->client, long_timeout, steps, STEPS_MAX + 1, NULL, NULL),
                   -E2BIG, "16384");
    submit(me, long_timeout, steps, STEPS_MAX, timed);
    for (int round = 0; round < 2; round++) {
        if (round == 1) {
            assert_ok(gpuarb_prepare(me->client, long_timeout, steps, STEPS_MAX, &prepared));
            assert_ok(gpuarb_start(me->client, prepared, timed, NULL));
        }
        assert_ok(gpuarb_wait(me->client, GPUARB_ANY_JOB, TIMEOUT_NS, &receipt));
        assert_int_equal(receipt.outcome, GPUARB_OK);
        assert_int_equal(receipt.step_count, STEPS_MAX);
        assert_int_equal(spans[STEPS_MAX - 1].end_ns, receipt.end_ns);
    }
}

TEST(status_counts_a_queues_jobs)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.name = "counted", .priority = 3));
    const Gpuarb__QueueStatus *status;

    expect(me, submit(me, queue, STEPS(NOOP), NULL), GPUARB_OK);
    expect(me, submit(me, queue, STEPS(NOOP), NULL), GPUARB_OK);
    expect(me, submit(me, queue, STEPS(NOOP), OPTIONS(.deadline_ns = 1)), GPUARB_LATE);
    status = queue_status(&shared_daemon, queue);
    assert_string_equal(status->asked->name, "counted");
    assert_int_equal(status->asked->priority, 3);
    assert_int_equal(status->pid, getpid());
    assert_int_equal(status->ok, 2);
    assert_int_equal(status->late, 1);
    assert_int_equal(status->pending, 0);
    assert_in_range(status->wait->p50_ns, 1, status->wait->p99_ns);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(upload_launch_download),
        SESSION_TEST(a_receipt_has_its_times_in_order),
        SESSION_TEST(an_own_module_takes_every_kind_of_argument),
        SESSION_TEST(a_cubin_runs),
        SESSION_TEST(a_fatbin_runs),
        SESSION_TEST(grids_and_blocks_have_three_dimensions),
        SESSION_TEST(a_launch_by_elements_has_just_enough_blocks),
        SESSION_TEST(blocks_have_dynamic_shared_memory),
        SESSION_TEST(a_running_kernel_shares_a_host_buffer),
        SESSION_TEST(copies_and_fills_keep_to_their_ranges),
        SESSION_TEST(a_job_keeps_its_buffer_and_module_alive),
        SESSION_TEST(a_patch_lasts_for_one_start),
        SESSION_TEST(steps_are_timed_on_request),
        SESSION_TEST(the_longest_job_runs),
        SESSION_TEST(status_counts_a_queues_jobs),
    };

    return run_with_daemon(tests, NULL);
}
