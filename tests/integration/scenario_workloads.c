/* The built-in workloads' results, each against a reference that is worked out another way. */
#include <complex.h>
#include <math.h>
#include <stdlib.h>

#include "client/lab/scenario/fit.h"
#include "client/lab/scenario/instance.h"
#include "tests/integration/harness.h"

#define assert_near(value, expected, tolerance)                                                    \
    do {                                                                                           \
        double value_ = (value), expected_ = (expected);                                           \
        if (!(fabs(value_ - expected_) <= (tolerance)))                                            \
            fail_msg("%s is %.9g, not %.9g", #value, value_, expected_);                           \
    } while (0)

static struct scenario_config config;
static struct run_context context;
static struct instance instance;
static struct reason why;

static void succeed(int r)
{
    if (r < 0)
        fail_msg("%s", why.text);
}

static void start(const char *library, const char *threads, int blocks, const char *info)
{
    const char *title;
    char text[1024];

    snprintf(text, sizeof(text),
             "{\"name\":\"\",\"max_iterations\":1,\"max_time\":0,\"gpu_device_id\":0,\"plugins\":[{"
             "\"filename\":\"./bin/%s.so\",\"log_name\":\"\",\"thread_count\":%s,"
             "\"block_count\":%d,\"additional_info\":%s}]}",
             library, threads, blocks, info);
    succeed(scenario_config_parse(&config, text, &why));
    context = (struct run_context){ &config, .barriers = barriers_create(1) };
    instance = (struct instance){ &context, .entry = config.entries };
    succeed(run_context_query_device(&context, &why));
    succeed(fit_masks(&config, &context.device, false, &why));
    succeed(run_context_connect(&context, &instance.client, &why));
    succeed(hosted_instance_ops.load(&instance, &title, &why));
    succeed(hosted_instance_ops.initialize(&instance, &why));
    instance.iteration.record = (struct iteration_record){ 0 };
}

static int finish(void **state)
{
    (void)state;
    hosted_instance_ops.clean_up(&instance);
    free(instance.iteration.steps);
    gpuarb_disconnect(instance.client);
    barriers_destroy(context.barriers);
    scenario_config_free(&config);
    instance = (struct instance){ 0 };
    context = (struct run_context){ 0 };
    return 0;
}

static void perform_from(enum script_phase first, enum script_phase last)
{
    for (enum script_phase phase = first; phase <= last; phase++)
        succeed(hosted_instance_ops.perform(&instance, phase, &why));
}

static void iterate(void)
{
    perform_from(PHASE_COPY_IN, PHASE_COPY_OUT);
}

static const struct array *array_named(const char *name)
{
    const struct script *script = instance.state;

    for (size_t i = 0; i < ARRAYS_MAX; i++)
        if (script->arrays[i].name && strcmp(script->arrays[i].name, name) == 0)
            return &script->arrays[i];
    fail_msg("there is no array called %s", name);
}

static void *on_host(const char *name)
{
    return array_named(name)->data;
}

/* Returns a host copy of a device array. The copy lasts as long as the connection. */
static void *on_device(const char *name)
{
    const struct array *array = array_named(name);
    struct gpuarb_step step = GPUARB_COPY(.from = array->device, .bytes = array->bytes);
    struct span span;
    gpuarb_job job;
    void *data;

    assert_int_equal(
        gpuarb_host_alloc(instance.client, instance.queue, step.bytes, &step.to, &data), 0);
    assert_int_equal(gpuarb_submit(instance.client, instance.queue, &step, 1, NULL, &job), 0);
    succeed(instance_await(&instance, job, &span, &why));
    return data;
}

/* Also checks that every block left a stamp. */
static void assert_kernels(const char *expected)
{
    const struct iteration *iteration = &instance.iteration;
    char text[1024] = "", *end = text;

    for (const struct step_record *step = iteration->steps;
         step < iteration->steps + iteration->record.step_count; step++)
        if (step->logged)
            end += sprintf(end, "%s%s %jdx%jd", end == text ? "" : ", ", step->title,
                           (intmax_t)step->blocks, (intmax_t)step->threads);
    assert_string_equal(text, expected);
    for (size_t i = 0; i < iteration->record.stamp_count; i++) {
        assert_in_range(iteration->stamps[i].start_ns, 1, iteration->stamps[i].end_ns);
        assert_in_range(iteration->stamps[i].cu, 0,
                        backend_is("hip") ? 4095 : context.device.cus - 1);
    }
}

static const char *repeated(const char *first, const char *part, int count)
{
    static char text[1024];
    char *end = stpcpy(text, first);

    while (count--)
        end += sprintf(end, "%s%s", end == text ? "" : ", ", part);
    return text;
}

TEST(timer_spin_holds_each_block_for_its_cycles)
{
    start("timer_spin", "64", 9, "300000");
    iterate();
    assert_kernels("timer_spin 9x64");
    for (size_t i = 0; i < 9; i++)
        assert_true(instance.iteration.stamps[i].end_ns - instance.iteration.stamps[i].start_ns >=
                    300000);
}

TEST(counter_spin_sums_remainders)
{
    const uint64_t count = 1000, *sums;

    start("counter_spin", "32", 20, "1000");
    iterate();
    assert_kernels("counter_spin 20x32");
    sums = on_device("sums");
    assert_int_equal(sums[0], 0);
    for (uint64_t n = 1; n < 20; n++) {
        uint64_t rest = count % n;

        assert_int_equal(sums[n], count / n * (n * (n - 1) / 2) + (rest * rest - rest) / 2);
    }
}

/* Rounding may differ on the set's very edge. */
TEST(mandelbrot_draws_the_set)
{
    int wrong = 0, inside = 0;
    const uint8_t *image;

    start("mandelbrot", "96", 1, "{\"image_width\":100,\"max_iterations\":60}");
    iterate();
    assert_kernels("mandelbrot 105x96");
    image = on_host("image");
    for (int y = 0; y < 100; y++)
        for (int x = 0; x < 100; x++) {
            double complex c = (x / 25.0 - 2) + (y / 25.0 - 2) * I, z = 0;
            bool escaped = false;

            for (int round = 0; round < 60 && !escaped; round++)
                escaped = cabs(z = z * z + c) > 2;
            wrong += image[100 * y + x] != escaped;
            inside += !image[100 * y + x];
        }
    assert_in_range(wrong, 0, 4);
    assert_near(inside * 16e-4, 1.55, 0.1); /* its area is a little over 1.5 */
}

static void assert_product(const float *product, const float *a, const float *b, size_t width)
{
    for (size_t row = 0; row < width; row++) {
        double sums[128] = { 0 };

        for (size_t i = 0; i < width; i++)
            for (size_t column = 0; column < width; column++)
                sums[column] += (double)a[row * width + i] * b[i * width + column];
        for (size_t column = 0; column < width; column++) {
            assert_true(sums[column] > 0.1);
            assert_near(product[row * width + column], sums[column], 1e-3);
        }
    }
}

TEST(matrix_multiply_covers_ragged_edges)
{
    start("matrix_multiply", "[32,8]", 1, "{\"matrix_width\":101}");
    iterate();
    assert_kernels("matrix_multiply 52x256");
    assert_product(on_host("result"), on_host("a"), on_host("b"), 101);
}

TEST(skip_copy_still_has_its_operands)
{
    start("matrix_multiply", "[32,32]", 1, "{\"matrix_width\":64,\"skip_copy\":true}");
    iterate();
    assert_int_equal(instance.iteration.record.step_count, 2); /* the kernel and its stamps */
    assert_product(on_device("result"), on_host("a"), on_host("b"), 64);
}

TEST(vector_add_includes_the_remainder)
{
    const float *a, *b, *sum;

    start("vector_add", "256", 1, "{\"vector_length\":10000}");
    iterate();
    assert_kernels("vector_add 39x256");
    a = on_host("a"), b = on_host("b"), sum = on_host("result");
    for (size_t i = 0; i < 10000; i++) {
        assert_true(sum[i] > 0);
        assert_near(sum[i], (double)a[i] + b[i], 2e-7);
    }
}

static void assert_memory_copied(size_t bytes)
{
    uint8_t *buffer = on_host("buffer");

    assert_int_equal(array_named("buffer")->bytes, bytes);
    for (size_t i = 0; i < bytes; i++)
        buffer[i] = (uint8_t)(i % 251);
    iterate();
    assert_kernels("memory_copy 4x64");
    assert_memory_equal(on_device("buffer"), buffer, bytes);
    assert_memory_equal(on_device("copied words"), buffer, 4 * 64 * 8);
}

TEST(memory_copy_takes_more_pieces_than_a_job_has_steps)
{
    start("memory_copy", "64", 4, "{\"buffer_size\":40000,\"copy_subdivisions\":16390}");
    assert_memory_copied(3 * 16390);
}

TEST(memory_copy_can_wait_for_every_piece)
{
    start("memory_copy", "64", 4,
          "{\"buffer_size\":30000,\"copy_subdivisions\":260,\"sync_every_copy\":true}");
    assert_memory_copied(116 * 260);
}

TEST(random_walk_follows_a_permutation)
{
    const uint64_t *links, *ends;
    uint64_t came_from[501];
    int moved = 0;

    start("random_walk", "128", 6, "{\"buffer_size\":4001,\"iterations\":37}");
    iterate();
    assert_kernels("random_walk 6x128");
    links = on_host("links"), ends = on_device("ends");
    memset(came_from, 0xff, sizeof(came_from));
    for (uint64_t i = 0; i < 501; i++) {
        assert_in_range(links[i], 0, 500);
        assert_int_equal(came_from[links[i]], UINT64_MAX);
        came_from[links[i]] = i;
        moved += links[i] != i;
    }
    assert_true(moved > 490);
    for (uint64_t thread = 0; thread < 6 * 128; thread++) {
        uint64_t at = ends[thread];

        for (int step = 0; step < 37 && at < 501; step++)
            at = came_from[at];
        assert_int_equal(at, thread % 501);
    }
}

TEST(huge_kernels_does_every_addition_afresh)
{
    const float *sums;

    start("huge_kernels", "32", 2, "{\"repetitions\":3}");
    iterate();
    assert_kernels("HugeAddKernel 2x32");
    iterate();
    sums = on_host("sums");
    for (size_t i = 0; i < 64; i++)
        assert_near(sums[i], 90000, 0);
}

TEST(stream_actions_run_in_order)
{
    const float *buffer;

    start("stream_actions", "1", 1,
          "[{\"action\":\"copy_in\",\"size\":0},"
          "{\"action\":\"kernel\",\"matrix_width\":50,\"block_dims\":[16,4]},"
          "{\"action\":\"synchronize\"},{\"action\":\"copy_out\",\"size\":29997},"
          "{\"action\":\"kernel\",\"matrix_width\":8,\"block_dims\":[8,8]}]");
    iterate();
    assert_kernels("Kernel #0 52x64, Kernel #1 1x64");
    assert_int_equal(instance.iteration.steps[0].launch_ns[2], 0);
    buffer = on_host("buffer");
    assert_product(buffer + 5000, buffer, buffer + 2500, 50);
    buffer = on_device("buffer");
    assert_product(buffer + 128, buffer, buffer + 64, 8);
}

TEST(dummy_lock_gpu_runs_a_job_each_time_and_logs_none)
{
    start("dummy_lock_gpu", "1", 1, "{\"preempt_count\":3}");
    iterate();
    assert_kernels("");
    assert_int_equal(instance.iteration.record.step_count, 3);
}

enum {
    INPUTS = 65536,
    HIDDEN = 16,
};

static double squared_error(const double *sums, const float *output_weights)
{
    double output = 0;

    for (int unit = 0; unit < HIDDEN; unit++)
        output += output_weights[unit] * (1 + tanh(sums[unit] / 2)) / 2;
    return pow((1 + tanh(output / 2)) / 2 - 0.1, 2) / 2;
}

/* The gradient comes from finite differences, with no back-propagation. */
TEST(backprop_steps_down_the_gradient)
{
    const float *inputs, *before, *changes, *after;
    double sums[HIDDEN] = { 0 };
    float output_weights[HIDDEN];

    start("backprop", "1", 1, "null");
    perform_from(PHASE_COPY_IN, PHASE_COPY_IN);
    inputs = on_host("inputs"), before = on_device("weights"), changes = on_device("changes");
    memcpy(output_weights, on_host("output weights"), sizeof(output_weights));
    perform_from(PHASE_EXECUTE, PHASE_COPY_OUT);
    assert_kernels("bpnn_layerforward_CUDA 4096x256, bpnn_adjust_weights_cuda 4096x256");
    after = on_host("weights");

    for (size_t i = 0; i < (size_t)INPUTS * HIDDEN; i++)
        sums[i % HIDDEN] += (double)inputs[i / HIDDEN] * before[i];
    for (size_t unit = 0; unit < HIDDEN; unit++) {
        double error = squared_error(sums, output_weights), slope;

        sums[unit] += 1e-6;
        slope = (squared_error(sums, output_weights) - error) / 1e-6;
        sums[unit] -= 1e-6;
        assert_true(fabs(slope) > 1e-6);
        for (size_t i = unit; i < (size_t)INPUTS * HIDDEN; i += HIDDEN)
            assert_near(after[i], before[i] + 0.3 * (changes[i] - slope * inputs[i / HIDDEN]),
                        2e-8);
    }
}

/* The matrix is Kac, Murdock and Szego's, whose inverse has a closed form. */
TEST(gaussian_solves_its_system)
{
    const double rho = exp(-0.01);
    const float *solution;

    start("gaussian", "1", 1, "null");
    iterate();
    assert_kernels(repeated("", "Fan1 1x512, Fan2 16x16", 15));
    solution = on_host("solution");
    for (int i = 0; i < 16; i++)
        assert_near(solution[i], (i % 15 ? 1 - rho : 1) / (10 * (1 + rho)), 1e-5);
}

/* Undoes one level along a line, by lifting, as a JPEG 2000 decoder does. */
static void synthesise(int32_t *line, size_t size, size_t stride)
{
    int32_t signal[1024];

    for (size_t i = 0; i < size; i++)
        signal[i] = line[(i / 2 + i % 2 * size / 2) * stride];
    for (size_t i = 0; i < size; i += 2)
        signal[i] -= (signal[i ? i - 1 : 1] + signal[i + 1] + 2) >> 2;
    for (size_t i = 1; i < size; i += 2)
        signal[i] += (signal[i - 1] + signal[i + 1 < size ? i + 1 : i - 1]) >> 1;
    for (size_t i = 0; i < size; i++)
        line[i * stride] = signal[i];
}

TEST(dwt2d_is_undone_exactly_by_a_decoder)
{
    const uint8_t *image;

    start("dwt2d", "1", 1, "null");
    iterate();
    assert_kernels(repeated("c_CopySrcToComponents 4096x256",
                            "fdwt53Kernel 90x192, fdwt53Kernel 52x128, fdwt53Kernel 44x64", 3));
    image = on_host("image");
    for (size_t channel = 0; channel < 3; channel++) {
        int32_t *plane = (int32_t *)on_host("bands") + channel * 1024 * 1024;

        for (size_t size = 256; size <= 1024; size *= 2) {
            for (size_t y = 0; y < size; y++)
                synthesise(plane + y * 1024, size, 1);
            for (size_t x = 0; x < size; x++)
                synthesise(plane + x, size, 1024);
        }
        for (size_t i = 0; i < (size_t)1024 * 1024; i++)
            assert_near(plane[i] + 128, image[3 * i + channel], 0);
    }
}

/* Systematic resampling has a closed form: each parent's share of the children. */
TEST(particle_filter_resamples_by_weight_and_finds_the_disc)
{
    const double *places, *chosen, *cumulative, *estimates;
    size_t child = 0;
    double offset;

    start("particlefilter_naive", "1", 1, "null");
    iterate();
    assert_kernels(repeated("", "ParticleFilter kernel 79x128", 9));
    places = on_host("places"), chosen = on_host("chosen"), estimates = on_host("estimates");
    cumulative = on_host("cumulative weights"), offset = *(double *)on_host("thresholds");
    for (size_t parent = 0; parent < 10000; parent++)
        for (; child < 10000 && (double)child <= (cumulative[parent] - offset) * 10000; child++)
            assert_memory_equal(&chosen[2 * child], &places[2 * parent], 2 * sizeof(double));
    assert_int_equal(child, 10000);
    for (size_t frame = 1; frame < 10; frame++) {
        assert_near(estimates[2 * frame], 64.0 + (double)frame, 0.5);
        assert_near(estimates[2 * frame + 1], 64.0 - 2 * (double)frame, 0.5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(timer_spin_holds_each_block_for_its_cycles, finish),
        cmocka_unit_test_teardown(counter_spin_sums_remainders, finish),
        cmocka_unit_test_teardown(mandelbrot_draws_the_set, finish),
        cmocka_unit_test_teardown(matrix_multiply_covers_ragged_edges, finish),
        cmocka_unit_test_teardown(skip_copy_still_has_its_operands, finish),
        cmocka_unit_test_teardown(vector_add_includes_the_remainder, finish),
        cmocka_unit_test_teardown(memory_copy_takes_more_pieces_than_a_job_has_steps, finish),
        cmocka_unit_test_teardown(memory_copy_can_wait_for_every_piece, finish),
        cmocka_unit_test_teardown(random_walk_follows_a_permutation, finish),
        cmocka_unit_test_teardown(huge_kernels_does_every_addition_afresh, finish),
        cmocka_unit_test_teardown(stream_actions_run_in_order, finish),
        cmocka_unit_test_teardown(dummy_lock_gpu_runs_a_job_each_time_and_logs_none, finish),
        cmocka_unit_test_teardown(backprop_steps_down_the_gradient, finish),
        cmocka_unit_test_teardown(gaussian_solves_its_system, finish),
        cmocka_unit_test_teardown(dwt2d_is_undone_exactly_by_a_decoder, finish),
        cmocka_unit_test_teardown(particle_filter_resamples_by_weight_and_finds_the_disc, finish),
    };

    return run_with_daemon(tests, NULL);
}
