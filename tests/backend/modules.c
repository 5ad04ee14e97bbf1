/* Modules good and bad, their kernels' parameter lists, and launches. */
#include "tests/backend/conformance.h"

static void assert_parameters(const struct kernel *kernel, const struct parameter *expected,
                              uint32_t count)
{
    assert_int_equal(kernel->parameter_count, count);
    for (uint32_t i = 0; i < count; i++) {
        assert_int_equal(kernel->parameters[i].offset, expected[i].offset);
        assert_int_equal(kernel->parameters[i].size, expected[i].size);
        if (!backend_is("cuda") || kernel->parameters[i].kind != PARAMETER_UNKNOWN)
            assert_int_equal(kernel->parameters[i].kind, expected[i].kind);
    }
    assert_int_equal(kernel->argument_bytes,
                     count ? expected[count - 1].offset + expected[count - 1].size : 0);
    assert_true(kernel->max_threads >= 256);
    assert_int_equal(kernel->static_shared_bytes, 0);
}

TEST(built_in_kernels_list_their_parameters)
{
    static const struct parameter saxpy[] = {
        { 0, 8, PARAMETER_POINTER },
        { 8, 8, PARAMETER_POINTER },
        { 16, 4, PARAMETER_VALUE },
        { 20, 4, PARAMETER_VALUE },
    };

    assert_parameters(kernel_named("noop"), NULL, 0);
    assert_parameters(kernel_named("work"), &(struct parameter){ 0, 4, PARAMETER_VALUE }, 1);
    assert_parameters(kernel_named("spin"), &(struct parameter){ 0, 8, PARAMETER_VALUE }, 1);
    assert_parameters(kernel_named("saxpy"), saxpy, ARRAY_SIZE(saxpy));
}

static void check_testing_module(const struct module *module)
{
    static const struct parameter parameters[] = {
        { 0, 1, PARAMETER_VALUE },  { 8, 8, PARAMETER_POINTER }, { 16, 2, PARAMETER_VALUE },
        { 24, 8, PARAMETER_VALUE }, { 32, 4, PARAMETER_VALUE },  { 40, 24, PARAMETER_VALUE },
        { 64, 8, PARAMETER_VALUE }, { 72, 1, PARAMETER_VALUE },
    };
    static const double expected[MIXED_RESULTS] = { 200, -300, 0.1,    2.5,  0x1p40,
                                                    -7,  9,    0x1p33, -0.5, -70000 };
    const struct mixed_struct by_value = { 9, UINT64_C(1) << 33, -0.5F, -70000 };
    const struct kernel *mixed = kernel_in(module, "mixed");
    struct location out = host_buffer(sizeof(expected));
    const struct argument arguments[] = {
        VALUE(uint8_t, 200),
        POINTER(out),
        VALUE(int16_t, -300),
        VALUE(double, 0.1),
        VALUE(float, 2.5F),
        { &by_value, sizeof(by_value) },
        VALUE(uint64_t, UINT64_C(1) << 40),
        VALUE(int8_t, -7),
        NO_ARGUMENTS,
    };
    struct rig_stream *stream = stream_at(0);

    assert_int_equal(module->kernel_count, 7);
    assert_parameters(mixed, parameters, ARRAY_SIZE(parameters));
    run(stream, launch_of(mixed, SHAPE(1, 1), arguments));
    assert_memory_equal(out.host, expected, sizeof(expected));
}

TEST(a_module_takes_arguments_of_every_size)
{
    check_testing_module(load_image(read_image("testing", native_suffix())));
}

static void check_truncations(struct image image)
{
    for (size_t eighths = 1; eighths < 8; eighths++)
        assert_refused((struct image){ image.data, image.bytes * eighths / 8 }, "");
    assert_refused((struct image){ image.data, 10 }, "");
    assert_refused((struct image){ image.data, image.bytes - 1 }, "");
}

TEST(cubins_and_fatbins_load_unless_truncated)
{
    struct image images[] = { read_image("testing", "cubin"), read_image("testing", "fatbin") };

    if (strcmp(device.architecture, "sm_90") != 0 || !images[0].data || !images[1].data)
        skip();
    for (size_t i = 0; i < ARRAY_SIZE(images); i++) {
        check_truncations(images[i]);
        check_testing_module(load_image(images[i]));
    }
}

TEST(a_truncated_module_is_refused)
{
    struct image image = read_image("testing", native_suffix());

    if (backend_is("cuda")) /* text that is cut between two kernels is still a module */
        assert_refused((struct image){ image.data,
                                       (size_t)(strstr(image.data, "mixed_param_3") - image.data) },
                       "");
    else
        check_truncations(image);
    check_testing_module(load_image(image));
}

TEST(junk_and_other_devices_modules_are_refused)
{
    static const char *const suffixes[] = { "so", "ptx", "gfx906.co", "gfx1201.co" };
    char junk[] = "This is no module of any kind, though it is long enough to hold an ELF header.";

    assert_refused((struct image){ junk, strlen(junk) }, "");
    assert_refused((struct image){ junk, 1 }, "");
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        if (strcmp(suffixes[i], native_suffix()) != 0)
            assert_refused(read_image("testing", suffixes[i]), "");
    run(stream_at(0), LAUNCH("noop", SHAPE(1, 1), NO_ARGUMENTS));
}

TEST(saxpy_gives_the_right_sums_and_stops_at_n)
{
    enum {
        N = 100003,
        BYTES = (N + 1) * sizeof(float)
    };
    struct location x = host_buffer(BYTES), y = host_buffer(BYTES),
                    on_device = device_buffer(BYTES);
    float *xs = x.host, *ys = y.host;
    struct rig_stream *stream = stream_at(0);

    for (int i = 0; i <= N; i++) {
        xs[i] = (float)i;
        ys[i] = 1;
    }
    submit(stream, copy_of(on_device, y, BYTES));
    submit(stream, LAUNCH("saxpy", SHAPE(N / 256 + 1, 256), POINTER(on_device), POINTER(x),
                          VALUE(float, 2), VALUE(uint32_t, N)));
    submit(stream, LAUNCH("work", SHAPE(4, 64), VALUE(uint32_t, 1000)));
    run(stream, copy_of(y, on_device, BYTES));
    for (int i = 0; i <= N; i++)
        assert_int_equal((int)ys[i], i < N ? 2 * i + 1 : 1);
}

/* Steps through a box, x fastest. False when it wraps around. */
static bool advance(uint32_t index[3], const uint32_t size[3])
{
    for (int axis = 0; axis < 3; axis++) {
        if (++index[axis] < size[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

TEST(every_thread_of_a_3d_grid_knows_its_place)
{
    const struct shape shape = { .grid = { 5, 3, 7 }, .block = { 4, 6, 2 } };
    struct indices expected = { .block_size = { 4, 6, 2 }, .grid_size = { 5, 3, 7 } };
    struct location out = host_buffer(sizeof(expected) * 105 * 48);
    const struct indices *seen = out.host;

    run(stream_at(0), LAUNCH("record_indices", shape, POINTER(out)));
    do
        assert_memory_equal(seen++, &expected, sizeof(expected));
    while (advance(expected.thread, shape.block) || advance(expected.block, shape.grid));
}

static void check_shared_memory(struct rig_stream *stream, uint32_t bytes)
{
    const uint32_t blocks = 5, words = bytes / sizeof(uint32_t), n = blocks * words;
    struct shape shape = { .grid = { blocks }, .block = { 128 }, .shared_bytes = bytes };
    struct location data = host_buffer((uint64_t)blocks * bytes);
    const uint32_t *seen = data.host;

    submit(stream, LAUNCH("iota", SHAPE(n / 256 + 1, 256), POINTER(data), VALUE(uint32_t, 0),
                          VALUE(uint32_t, n)));
    run(stream, LAUNCH("reverse_shared", shape, POINTER(data), VALUE(uint32_t, words)));
    for (uint32_t i = 0; i < n; i++)
        assert_int_equal(seen[i], i / words * words + (words - 1 - i % words));
}

TEST(threads_meet_in_shared_memory_of_any_allowed_size)
{
    struct rig_stream *stream = stream_at(0);

    check_shared_memory(stream, 1000);
    check_shared_memory(stream, 48 * KIB);
    check_shared_memory(stream, device.max_shared_bytes);
}

int test_modules(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(built_in_kernels_list_their_parameters),
        RIG_TEST(a_module_takes_arguments_of_every_size),
        RIG_TEST(cubins_and_fatbins_load_unless_truncated),
        RIG_TEST(a_truncated_module_is_refused),
        RIG_TEST(junk_and_other_devices_modules_are_refused),
        RIG_TEST(saxpy_gives_the_right_sums_and_stops_at_n),
        RIG_TEST(every_thread_of_a_3d_grid_knows_its_place),
        RIG_TEST(threads_meet_in_shared_memory_of_any_allowed_size),
    };

    return cmocka_run_group_tests_name("modules", tests, NULL, NULL);
}
