/* The math functions and atomic additions of <gpuarb_kernel.h>, against the host's doubles. */
#include <float.h>
#include <math.h>

#include "tests/backend/conformance.h"
#include "tests/kernels/arithmetic.h"

enum {
    SPREAD = 1 << 16, /* arguments from all bit patterns, and as many between -110 and 110 */
};

static const struct {
    const char *name;
    double (*exact)(double);
    double ulps;
} functions[FUNCTIONS] = {
    [FUNCTION_EXP] = { "exp", exp, 2 },      [FUNCTION_LOG] = { "log", log, 2 },
    [FUNCTION_SQRT] = { "sqrt", sqrt, 0.5 }, [FUNCTION_SIN] = { "sin", sin, 2 },
    [FUNCTION_COS] = { "cos", cos, 2 },      [FUNCTION_TANH] = { "tanh", tanh, 2 },
};

/* Each is tried with both signs, and so are its two neighbours. */
static const float special_values[] = {
    0, FLT_TRUE_MIN, FLT_MIN, 1, FLT_MAX, INFINITY, NAN,
    /* Where a function changes its method, overflows or underflows. */
    0.7F, (float)M_PI_4, (float)M_SQRT1_2, (float)M_SQRT2, 87.33655F, 88.72284F, 89, 103.97208F,
    104,
    /* Close to multiples of pi/2, where the reduction of an angle cancels many bits. */
    (float)M_PI_2, (float)M_PI, 0x1.f9cbe2p7F, 0x1.47d0fep34F, 0x1.f37c8ap95F
};

static uint32_t list_arguments(float *arguments)
{
    uint32_t n = 0;

    for (size_t i = 0; i < 2 * ARRAY_SIZE(special_values); i++) {
        float x = i % 2 ? -special_values[i / 2] : special_values[i / 2];

        arguments[n++] = nextafterf(x, -INFINITY);
        arguments[n++] = x;
        arguments[n++] = nextafterf(x, INFINITY);
    }
    for (uint32_t i = 0; i < SPREAD; i++) {
        uint32_t bits = i * 65537;

        memcpy(&arguments[n++], &bits, sizeof(bits));
        arguments[n++] = (float)(220.0 * i / SPREAD - 110);
    }
    return n;
}

static bool is_close(float result, double exact, double ulps)
{
    if (isnan(exact))
        return isnan(result);
    if (exact == 0 || isinf((float)exact))
        return result == (float)exact && !signbit(result) == !signbit(exact);
    return fabs(result - exact) <=
           ldexp(ulps, MAX(ilogb(exact), FLT_MIN_EXP - 1) - (FLT_MANT_DIG - 1));
}

static const struct kernel *load_kernel(const char *name)
{
    return kernel_in(load_image(read_image("arithmetic", native_suffix())), name);
}

TEST(math_functions_are_as_accurate_as_documented)
{
    const size_t room = 6 * ARRAY_SIZE(special_values) + 2UL * SPREAD;
    const struct kernel *kernel = load_kernel("apply_functions");
    struct location in = host_buffer(room * sizeof(float));
    struct location out = host_buffer(room * FUNCTIONS * sizeof(float));
    const float *arguments = in.host, *result = out.host;
    uint32_t n = list_arguments(in.host);

    run(stream_at(0), launch_of(kernel, SHAPE(n / 256 + 1, 256),
                                (struct argument[]){ POINTER(out), POINTER(in), VALUE(uint32_t, n),
                                                     NO_ARGUMENTS }));
    for (uint32_t i = 0; i < n; i++) {
        for (size_t f = 0; f < FUNCTIONS; f++, result++) {
            double exact = functions[f].exact(arguments[i]);

            if (!is_close(*result, exact, functions[f].ulps))
                fail_msg("%s(%a) gave %a, not %a", functions[f].name, arguments[i], *result, exact);
        }
    }
}

TEST(atomic_additions_lose_nothing_and_return_the_old_value)
{
    const uint64_t threads = 64UL * 64;
    const struct kernel *kernel = load_kernel("add_atomically");
    struct location on_device = device_buffer(sizeof(struct sums));
    struct location on_host = host_buffer(sizeof(struct sums));
    struct rig_stream *stream = stream_at(0);
    const struct sums *sums = on_host.host;

    submit(stream, fill_of(on_device, sizeof(*sums), 0));
    submit(stream, launch_of(kernel, SHAPE(64, 64),
                             (struct argument[]){ POINTER(on_device), NO_ARGUMENTS }));
    run(stream, copy_of(on_host, on_device, sizeof(*sums)));
    assert_int_equal((uint64_t)sums->narrow, threads);
    assert_int_equal((uint64_t)sums->wide, threads / 2);
    assert_int_equal(sums->whole, 3 * threads);
    assert_int_equal(sums->old_values, threads * (threads - 1) / 2);
}

int test_arithmetic(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(math_functions_are_as_accurate_as_documented),
        RIG_TEST(atomic_additions_lose_nothing_and_return_the_old_value),
    };

    return cmocka_run_group_tests_name("arithmetic", tests, NULL, NULL);
}
