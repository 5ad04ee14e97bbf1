/* A bad request is refused with its cause, and the connection goes on working. */
#include "proto/limits.h"
#include "tests/integration/session.h"

#define refuse_step(step, code, words)                                                             \
    do {                                                                                           \
        gpuarb_prepared unused_;                                                                   \
        assert_refused(gpuarb_submit(me->client, me->queue, STEPS(NOOP, step), NULL, NULL), code,  \
                       words);                                                                     \
        assert_contains(gpuarb_error(), "step 1");                                                 \
        assert_refused(gpuarb_prepare(me->client, me->queue, STEPS(step), &unused_), code, words); \
    } while (0)

static int try_job(const struct gpuarb_job_options *options)
{
    return gpuarb_submit(me->client, me->queue, STEPS(NOOP), options, NULL);
}

/* Checks that the refused jobs left no receipt, and that the session still works. */
static int check_and_close(void **state)
{
    assert_working(me);
    assert_int_equal(gpuarb_wait(me->client, GPUARB_ANY_JOB, 0, NULL), -ETIMEDOUT);
    return session_teardown(state);
}

TEST(bad_contracts)
{
    char long_name[NAME_MAX_BYTES + 2] = { 0 };

    memset(long_name, 'n', sizeof(long_name) - 1);
    assert_refused(try_queue(me->client, CONTRACT(.priority = 100)), -ERANGE, "priority");
    assert_refused(try_queue(me->client, CONTRACT(.priority = INT32_MIN)), -ERANGE, "priority");
    assert_refused(try_queue(me->client, CONTRACT(.deadline_ns = -1)), -EINVAL, "deadline");
    assert_refused(try_queue(me->client, CONTRACT(.timeout_ns = -1)), -EINVAL, "timeout");
    assert_refused(try_queue(me->client, CONTRACT(.name = long_name)), -ENAMETOOLONG, "name");
    assert_refused(try_queue(me->client, CONTRACT(.name = "two\nlines")), -EINVAL, "name");
    assert_refused(try_queue(me->client, CONTRACT(.name = "\xff")), -EINVAL, "name");
}

TEST(bad_masks)
{
    const struct gpuarb_cu_mask empty = { 0 }, first = { { 0xf } };
    const struct gpuarb_cu_mask beyond = { .words[GPUARB_MASK_WORDS - 1] = 1 };

    if (me->device.cu_granule == 0)
        skip();
    assert_refused(try_queue(me->client, CONTRACT(.cu_mask = &empty)), -EINVAL, "empty");
    assert_refused(try_queue(me->client, CONTRACT(.cu_mask = &beyond)), -ERANGE, "CU 960");
    assert_refused(try_queue(me->client, CONTRACT(.cus = me->device.cus + 1)), -ERANGE, "CUs");
    assert_refused(try_queue(me->client, CONTRACT(.cus = 1, .cu_mask = &first)), -EINVAL,
                   "not both");
    assert_refused(try_job(OPTIONS(.cu_mask = &empty)), -EINVAL, "empty");
    assert_refused(try_job(OPTIONS(.cu_mask = &beyond)), -ERANGE, "CU 960");
    assert_refused(try_job(OPTIONS(.cus = UINT32_MAX)), -ERANGE, "CUs");
    if (me->device.cu_granule > 1)
        assert_refused(
            try_queue(me->client, CONTRACT(.cu_mask = &(struct gpuarb_cu_mask){ { 1 } })), -EINVAL,
            "only part");
}

TEST(bad_job_options)
{
    assert_refused(try_job(OPTIONS(.priority = -100)), -ERANGE, "priority");
    assert_refused(try_job(OPTIONS(.deadline_ns = INT64_MIN)), -EINVAL, "deadline");
    assert_refused(try_job(OPTIONS(AFTER(999))), -ENOENT, "999");
    assert_refused(try_job(OPTIONS(AFTER(4))), -ENOENT, "4"); /* the job's own number */
    assert_refused(gpuarb_submit(me->client, me->queue, NULL, 0, NULL, NULL), -EINVAL, "step");
    assert_refused(try_job(OPTIONS(.deadline_ns = INT64_MAX)), -ERANGE, "deadline");
}

TEST(ranges_past_a_buffer)
{
    gpuarb_buffer a = device_buffer(me, 100), b = device_buffer(me, 200);

    refuse_step(GPUARB_COPY(.to = a, .from = b, .bytes = 101), -ERANGE, "100");
    refuse_step(GPUARB_COPY(.to = b, .from = a, .from_offset = 1, .bytes = 100), -ERANGE, "100");
    refuse_step(GPUARB_COPY(.to = a, .to_offset = UINT64_MAX, .from = b, .bytes = 2), -ERANGE,
                "100");
    refuse_step(GPUARB_COPY(.to = b, .to_offset = 9, .from = b, .bytes = 10), -EINVAL, "overlap");
    refuse_step(GPUARB_FILL(.to = a, .to_offset = 2, .bytes = UINT64_MAX), -ERANGE, "100");
    refuse_step(GPUARB_FILL(.to = a, .bytes = 1, .value = 256), -EINVAL, "one byte");
    refuse_step(GPUARB_LAUNCH(.kernel = "record_cus",
                              ARGS({ .buffer = a, .offset = 101 }, VALUE(uint64_t, 0))),
                -ERANGE, "100");
    run(me, STEPS(GPUARB_COPY(.to = b, .to_offset = 100, .from = b, .bytes = 100)));
}

TEST(wrong_argument_lists)
{
    gpuarb_buffer out = device_buffer(me, 100);

    refuse_step(GPUARB_LAUNCH(.kernel = "iotas"), -ENOENT, "iotas");
    refuse_step(GPUARB_LAUNCH(.kernel = "mine"), -ENOENT, "the launch names no module");
    refuse_step(GPUARB_LAUNCH(.module = me->module, .kernel = "noop"), -ENOENT, "noop");
    refuse_step(GPUARB_LAUNCH(.kernel = "iota", ARGS(GPUARB_POINTER(out))), -EINVAL, "3 arguments");
    refuse_step(GPUARB_LAUNCH(.kernel = "noop", ARGS(VALUE(int, 1))), -EINVAL, "0 arguments");
    refuse_step(GPUARB_LAUNCH(.kernel = "spin", ARGS(VALUE(uint32_t, 1))), -EINVAL, "8 bytes");
    refuse_step(GPUARB_LAUNCH(.kernel = "work", ARGS(GPUARB_POINTER(out))), -EINVAL, "argument 0");
    if (backend_is("cuda")) /* CUDA reports only the sizes of parameters, not their types */
        return;
    refuse_step(GPUARB_LAUNCH(.kernel = "spin", ARGS(GPUARB_POINTER(out))), -EINVAL, "pointer");
    refuse_step(GPUARB_LAUNCH(.kernel = "record_cus", ARGS(VALUE(uint64_t, 8), VALUE(uint64_t, 0))),
                -EINVAL, "pointer");
}

TEST(impossible_launches)
{
    refuse_step(GPUARB_LAUNCH(.kernel = "noop", .block = { 2048 }), -ERANGE, "block");
    refuse_step(GPUARB_LAUNCH(.kernel = "noop", .block = { 32, 32, 2 }), -ERANGE, "block");
    refuse_step(GPUARB_LAUNCH(.kernel = "noop", .grid = { UINT32_MAX }), -ERANGE, "grid");
    refuse_step(GPUARB_LAUNCH(.kernel = "noop", .elements = UINT64_MAX), -ERANGE, "elements");
    refuse_step(GPUARB_LAUNCH(.kernel = "noop", .grid = { 1 }, .elements = 1), -EINVAL, "elements");
    refuse_step(GPUARB_LAUNCH(.kernel = "noop", .shared_bytes = UINT32_MAX), -ERANGE, "shared");
}

TEST(stale_handles)
{
    gpuarb_queue queue = open_queue(me, NULL);
    gpuarb_buffer buffer = device_buffer(me, 100);

    assert_ok(gpuarb_buffer_free(me->client, buffer));
    assert_ok(gpuarb_module_unload(me->client, me->module));
    assert_ok(gpuarb_queue_close(me->client, queue));
    device_buffer(me, 100);

    refuse_step(GPUARB_FILL(.to = buffer, .bytes = 1), -ESTALE, "buffer");
    refuse_step(APPEND(me, 1), -ESTALE, "module");
    assert_refused(gpuarb_submit(me->client, queue, STEPS(NOOP), NULL, NULL), -ESTALE, "queue");
    assert_refused(gpuarb_device_alloc(me->client, queue, 1, &buffer), -ESTALE, "queue");
    assert_refused(gpuarb_trim(me->client, queue, 0), -ESTALE, "queue");
    assert_refused(gpuarb_queue_close(me->client, queue), -ESTALE, "handle");
}

TEST(handles_of_another_kind)
{
    gpuarb_buffer not_one = { me->queue.id };

    refuse_step(GPUARB_FILL(.to = not_one, .bytes = 1), -EINVAL, "not a buffer");
    assert_refused(gpuarb_trim(me->client, (gpuarb_queue){ me->module.id }, 0), -EINVAL,
                   "not a queue");
}

TEST(handles_of_another_client)
{
    struct session other;

    session_open(&other, &shared_daemon, 0);
    refuse_step(GPUARB_FILL(.to = other.log_buffer, .bytes = 4, .value = 1), -ESTALE, "buffer");
    refuse_step(GPUARB_LAUNCH(.module = other.module, .kernel = "fault"), -ESTALE, "module");
    assert_refused(gpuarb_queue_close(me->client, other.queue), -ESTALE, "handle");
    assert_refused(gpuarb_buffer_free(me->client, other.log_buffer), -ESTALE, "handle");
    run(&other, STEPS(APPEND(&other, 1)));
    assert_string_equal(log_text(&other), "1");
    session_close(&other);
}

TEST(objects_of_another_device)
{
    gpuarb_queue second;

    cpu_only();
    second = open_queue(me, CONTRACT(.device = "1"));
    assert_refused(gpuarb_submit(me->client, second, STEPS(APPEND(me, 1)), NULL, NULL), -EXDEV,
                   "device");
}

static void refuse_start(gpuarb_prepared prepared, struct gpuarb_patch patch, int code,
                         const char *words)
{
    struct gpuarb_receipt receipt;
    gpuarb_job job;

    assert_ok(gpuarb_start(me->client, prepared,
                           OPTIONS(.patches = &patch, .patch_count = patch.value != NULL), &job));
    receipt = expect(me, job, GPUARB_FAILED);
    assert_contains(receipt.reason, words);
    assert_int_equal(receipt.error, code);
}

TEST(bad_starts_end_in_failed_receipts)
{
    const uint64_t wide = 0;
    gpuarb_queue queue = open_queue(me, NULL);
    gpuarb_prepared prepared;

    assert_ok(gpuarb_prepare(
        me->client, queue, STEPS(APPEND(me, 1), GPUARB_FILL(.to = me->blocker_buffer, .bytes = 1)),
        &prepared));
    refuse_start(prepared, (struct gpuarb_patch){ 2, 1, &wide, 4 }, -EINVAL, "step");
    refuse_start(prepared, (struct gpuarb_patch){ 1, 0, &wide, 4 }, -EINVAL, "step");
    refuse_start(prepared, (struct gpuarb_patch){ 0, 2, &wide, 4 }, -EINVAL, "argument");
    refuse_start(prepared, (struct gpuarb_patch){ 0, 1, &wide, 8 }, -EINVAL, "bytes");
    refuse_start(prepared, (struct gpuarb_patch){ 0, 0, &wide, 8 }, -EINVAL, "pointer");

    assert_ok(gpuarb_queue_close(me->client, queue));
    refuse_start(prepared, (struct gpuarb_patch){ 0 }, -ESTALE, "queue");
    assert_ok(gpuarb_prepared_free(me->client, prepared));
    refuse_start(prepared, (struct gpuarb_patch){ 0 }, -ESTALE, "prepared");
    assert_string_equal(log_text(me), "");
}

TEST(things_that_are_no_modules)
{
    const char *foreign = build_path("kernels/testing.%s", backend_is("cuda") ? "so" : "ptx");
    gpuarb_module module;

    assert_refused(gpuarb_module_load(me->client, me->queue, "", 0, &module), -ENOEXEC, "empty");
    assert_int_equal(gpuarb_module_load(me->client, me->queue, "\177ELF", 4, &module), -ENOEXEC);
    assert_refused(gpuarb_module_load_file(me->client, me->queue, foreign, &module), -ENOEXEC,
                   "testing.");
    assert_refused(gpuarb_module_load_file(me->client, me->queue, shared_daemon.folder, &module),
                   -EINVAL, "not a regular file");
}

TEST(empty_buffers)
{
    gpuarb_buffer buffer;
    void *data;

    assert_refused(gpuarb_device_alloc(me->client, me->queue, 0, &buffer), -EINVAL, "byte");
    assert_refused(gpuarb_host_alloc(me->client, me->queue, 0, &buffer, &data), -EINVAL, "0 bytes");
}

#define REFUSAL_TEST(name) cmocka_unit_test_setup_teardown(name, session_setup, check_and_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        REFUSAL_TEST(bad_contracts),
        REFUSAL_TEST(bad_masks),
        REFUSAL_TEST(bad_job_options),
        REFUSAL_TEST(ranges_past_a_buffer),
        REFUSAL_TEST(wrong_argument_lists),
        REFUSAL_TEST(impossible_launches),
        REFUSAL_TEST(stale_handles),
        REFUSAL_TEST(handles_of_another_kind),
        REFUSAL_TEST(handles_of_another_client),
        REFUSAL_TEST(objects_of_another_device),
        REFUSAL_TEST(bad_starts_end_in_failed_receipts),
        REFUSAL_TEST(things_that_are_no_modules),
        REFUSAL_TEST(empty_buffers),
    };

    return run_with_daemon(tests, "{\"cpu\": {\"devices\": 2, \"cus\": 4}}");
}
