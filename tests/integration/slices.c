/* A sliceable launch runs in slices while it has a rival, and computes the same result. */
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    THREADS = 32,
    FIRST_BLOCK_MAX = 16,
};

/* The device buffer that record_places writes, and the host copy that the test reads. */
static struct {
    uint32_t blocks; /* along x: several times what the device holds at once, and odd */
    uint64_t bytes;
    gpuarb_buffer device, host;
    const struct place *places;
} out;

#define RECORD(first_block, ...)                                                                   \
    GPUARB_LAUNCH(.module = me->module, .kernel = "record_places", .block = { THREADS },           \
                  ARGS(GPUARB_POINTER(out.device), VALUE(uint32_t, first_block)), __VA_ARGS__)
#define SLICEABLE .flags = GPUARB_SLICEABLE, .offset_arg = 1
#define CLEAR GPUARB_FILL(.to = out.device, .bytes = out.bytes)
#define FETCH GPUARB_COPY(.to = out.host, .from = out.device, .bytes = out.bytes)

static int setup_with_rival(void **state)
{
    session_setup(state);
    out.blocks = 100 * me->device.cus + 1;
    out.bytes = (uint64_t)(FIRST_BLOCK_MAX + out.blocks + 1) * THREADS * sizeof(struct place);
    out.device = device_buffer(me, out.bytes);
    out.places = host_buffer(me, out.bytes, &out.host);
    open_queue(me, CONTRACT(.priority = 10));
    return 0;
}

/* Checks the results, and returns whether the launch ran in slices. */
static bool check_places(uint32_t first_block, uint32_t visits)
{
    for (uint32_t i = 0; i < out.bytes / sizeof(struct place); i++) {
        const struct place *place = &out.places[i];
        uint32_t block = i / THREADS;
        bool inside = block >= first_block && block < first_block + out.blocks;

        assert_int_equal(place->visits, inside ? visits : 0);
        assert_int_equal(place->block, inside ? block : 0);
        assert_int_equal(place->thread, inside ? i % THREADS : 0);
    }
    return out.places[(size_t)first_block * THREADS].slice_blocks < out.blocks;
}

TEST(only_a_sliceable_launch_is_sliced)
{
    uint64_t before = worker_status(&shared_daemon, me->queue)->launches;

    run(me, STEPS(CLEAR, RECORD(0, .grid = { out.blocks }, SLICEABLE), FETCH));
    assert_true(check_places(0, 1));
    await_true(worker_status(&shared_daemon, me->queue)->launches > before + 3);

    run(me, STEPS(CLEAR, RECORD(0, .grid = { out.blocks }), FETCH));
    assert_false(check_places(0, 1));
}

TEST(slices_start_at_the_given_offset_and_keep_y_and_z)
{
    run(me, STEPS(CLEAR, RECORD(7, .grid = { out.blocks, 2, 3 }, SLICEABLE), FETCH));
    assert_true(check_places(7, 6));
}

TEST(a_count_of_elements_is_sliced_too)
{
    run(me, STEPS(CLEAR, RECORD(0, .elements = (uint64_t)out.blocks * THREADS, SLICEABLE), FETCH));
    assert_true(check_places(0, 1));
}

TEST(a_prepared_launch_is_sliced_from_each_starts_offset)
{
    gpuarb_prepared prepared;
    uint32_t first = 0;
    const struct gpuarb_patch patch = { 1, 1, &first, sizeof(first) };
    bool sliced = false;
    gpuarb_job job;

    assert_ok(gpuarb_prepare(me->client, me->queue,
                             STEPS(CLEAR, RECORD(3, .grid = { out.blocks }, SLICEABLE), FETCH),
                             &prepared));
    for (first = 0; first < 8; first++) {
        bool patched = first % 2;

        assert_ok(gpuarb_start(me->client, prepared,
                               OPTIONS(.patches = &patch, .patch_count = patched), &job));
        expect(me, job, GPUARB_OK);
        sliced |= check_places(patched ? first : 3, 1);
    }
    assert_true(sliced);

    first = UINT32_MAX;
    assert_ok(
        gpuarb_start(me->client, prepared, OPTIONS(.patches = &patch, .patch_count = 1), &job));
    assert_contains(expect(me, job, GPUARB_FAILED).reason, "do not fit 32 bits");
}

static int try_steps(const struct gpuarb_step *steps, size_t count)
{
    gpuarb_prepared prepared;

    return gpuarb_prepare(me->client, me->queue, steps, count, &prepared);
}

#define TRY(...) try_steps(STEPS(__VA_ARGS__))

TEST(a_wrong_block_offset_is_refused)
{
    assert_refused(TRY(RECORD(0, .flags = GPUARB_SLICEABLE, .offset_arg = 2)), -EINVAL,
                   "no argument 2");
    assert_refused(TRY(RECORD(0, .flags = GPUARB_SLICEABLE, .offset_arg = 0)), -EINVAL, "4 bytes");
    assert_refused(TRY(RECORD(0, .offset_arg = 1)), -EINVAL, "GPUARB_SLICEABLE");
    assert_refused(TRY(RECORD(0, .flags = 0x10)), -EINVAL, "unknown flags");
    assert_refused(TRY(GPUARB_FILL(.to = out.device, .bytes = 1, SLICEABLE)), -EINVAL,
                   "only a launch");
    assert_refused(TRY(RECORD(UINT32_MAX - 1, .grid = { 3 }, SLICEABLE)), -ERANGE, "32 bits");
    assert_ok(TRY(RECORD(UINT32_MAX - 1, .grid = { 2 }, SLICEABLE)));
}

#define RIVAL_TEST(name) cmocka_unit_test_setup_teardown(name, setup_with_rival, session_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIVAL_TEST(only_a_sliceable_launch_is_sliced),
        RIVAL_TEST(slices_start_at_the_given_offset_and_keep_y_and_z),
        RIVAL_TEST(a_count_of_elements_is_sliced_too),
        RIVAL_TEST(a_prepared_launch_is_sliced_from_each_starts_offset),
        RIVAL_TEST(a_wrong_block_offset_is_refused),
    };

    return run_with_daemon(tests, NULL);
}
