/*
 * Tests leases that end when a stream's work does. They use the vendor's runtime, or the mock CUDA
 * driver on the CPU back end.
 */
#include <dlfcn.h>
#include <stdatomic.h>

#include "base/hip_abi.h"
#include "tests/gate/double.h"
#include "tests/integration/leasing.h"

typedef void stream_callback(void *stream, unsigned status, void *data);

/* These functions have the same signatures in CUDA and HIP. */
static struct {
    uint32_t runtime;
    void *stream;
    int (*add_callback)(void *stream, stream_callback *callback, void *data, unsigned flags);
    int (*begin_capture)(void *stream, int mode);
    int (*end_capture)(void *stream, void **graph);
    void (*unblock_double)(void);
} own;

static atomic_bool unblocked;

static void find(void *pointer, void *library, const char *name)
{
    void *address = dlsym(library, name);

    assert_non_null(address);
    memcpy(pointer, (const void *)&address, sizeof(address));
}

static void load_cuda(void)
{
    CUcontext context;
    struct reason why;
    void *library;

    library = dlopen(backend_is("cpu") ? build_path("tests/gate/libcuda.so.1") : "libcuda.so.1",
                     RTLD_NOW);
    assert_non_null(library);
    assert_int_equal(cuda_load(&why), 0);
    assert_int_equal(cuda.cuDevicePrimaryCtxRetain(&context, 0), 0);
    assert_int_equal(cuda.cuCtxSetCurrent(context), 0);
    assert_int_equal(cuda.cuStreamCreateWithPriority((CUstream *)&own.stream, 1, 0), 0);
    own.runtime = GPUARB_CUDA;
    if (backend_is("cpu"))
        find((void *)&own.unblock_double, library, "double_unblock");
    else
        find((void *)&own.add_callback, library, "cuStreamAddCallback");
    find((void *)&own.begin_capture, library, "cuStreamBeginCapture_v2");
    find((void *)&own.end_capture, library, "cuStreamEndCapture");
}

static void load_hip(void)
{
    struct reason why;
    Dl_info where;
    void *address, *library;

    assert_int_equal(hip_load(&why), 0);
    assert_int_equal(hip.hipStreamCreateWithPriority((hip_stream *)&own.stream, 1, 0), 0);
    memcpy((void *)&address, (const void *)&hip.hipEventQuery, sizeof(address));
    assert_true(dladdr(address, &where));
    library = dlopen(where.dli_fname, RTLD_NOW);
    own.runtime = GPUARB_HIP;
    find((void *)&own.add_callback, library, "hipStreamAddCallback");
    find((void *)&own.begin_capture, library, "hipStreamBeginCapture");
    find((void *)&own.end_capture, library, "hipStreamEndCapture");
}

static void load_runtime(void)
{
    if (!own.runtime)
        backend_is("hip") ? load_hip() : load_cuda();
}

static void unblock(void)
{
    unblocked = true;
    if (own.unblock_double)
        own.unblock_double();
}

static int teardown(void **state)
{
    unblock();
    return session_teardown(state);
}

static void await_unblocking(void *stream, unsigned status, void *data)
{
    (void)stream;
    (void)status;
    (void)data;
    while (!unblocked)
        sleep_until(clock_now() + MSEC);
}

static void block(void *stream)
{
    unblocked = false;
    if (own.unblock_double)
        assert_int_equal(cuda.cuLaunchKernel((CUfunction)UNTIL_UNBLOCKED, 1, 1, 1, 1, 1, 1, 0,
                                             stream, NULL, NULL),
                         0);
    else
        assert_int_equal(own.add_callback(stream, await_unblocking, NULL, 0), 0);
}

static int try_begin(gpuarb_queue queue, void *stream, gpuarb_job *job)
{
    return gpuarb_lease_begin(me->client, queue, LEASE(.runtime = own.runtime, .stream = stream),
                              TIMEOUT_NS, job);
}

/*
 * Keeps the stream blocked after gpuarb_lease_end() for longer than silence_timeout. The lease must
 * keep holding lower queues, which needs the library's heartbeats.
 */
static void check_lease_lasts_until_stream_is_done(void *stream)
{
    gpuarb_queue queue = open_queue(me, LEASED(.priority = 5)), low = open_queue(me, LEASED());
    struct gpuarb_receipt receipt;
    gpuarb_job first, second;

    assert_ok(try_begin(queue, stream, &first));
    block(stream);
    assert_ok(gpuarb_lease_end(me->client, first));
    assert_ok(try_begin(queue, stream, &second));
    assert_ok(gpuarb_lease_end(me->client, second));
    sleep_until(clock_now() + 3 * SILENCE_NS / 2);
    expect_pending(me, first);
    assert_held(me->client, low);

    unblock();
    receipt = expect(me, first, GPUARB_OK);
    assert_in_range(receipt.end_ns, receipt.release_ns + 50 * MSEC, clock_now());
    assert_true(expect(me, second, GPUARB_OK).end_ns >= receipt.end_ns);
    end_lease(me, begin_lease(me->client, low), GPUARB_OK);
}

TEST(a_lease_lasts_until_its_stream_has_run)
{
    load_runtime();
    check_lease_lasts_until_stream_is_done(own.stream);
}

TEST(a_lease_can_be_on_the_default_stream)
{
    load_runtime();
    check_lease_lasts_until_stream_is_done(NULL);
}

TEST(a_stream_that_is_being_captured_is_refused_and_its_capture_unharmed)
{
    gpuarb_queue queue = open_queue(me, LEASED());
    gpuarb_job job;
    void *graph;

    load_runtime();
    assert_int_equal(own.begin_capture(own.stream, 0), 0);
    assert_refused(try_begin(queue, own.stream, &job), -EINVAL, "being captured");
    assert_int_equal(own.end_capture(own.stream, &graph), 0);
}

TEST(watching_a_stream_does_not_spoil_a_capture)
{
    gpuarb_queue queue = open_queue(me, LEASED());
    gpuarb_job job;
    void *graph;

    load_runtime();
    assert_ok(try_begin(queue, NULL, &job));
    block(NULL);
    assert_ok(gpuarb_lease_end(me->client, job));
    assert_int_equal(own.begin_capture(own.stream, 0), 0);
    sleep_until(clock_now() + 10 * MSEC);
    assert_int_equal(own.end_capture(own.stream, &graph), 0);
    unblock();
    expect(me, job, GPUARB_OK);
}

#define STREAM_TEST(name) cmocka_unit_test_setup_teardown(name, session_setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STREAM_TEST(a_lease_lasts_until_its_stream_has_run),
        STREAM_TEST(a_lease_can_be_on_the_default_stream),
        STREAM_TEST(a_stream_that_is_being_captured_is_refused_and_its_capture_unharmed),
        STREAM_TEST(watching_a_stream_does_not_spoil_a_capture),
    };

    return run_with_daemon(tests, NULL);
}
