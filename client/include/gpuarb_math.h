/*
 * Single-precision functions for kernels, which <gpuarb_kernel.h> includes. They need neither a C
 * library nor a vendor's device library.
 *
 * gpuarb_sqrt() is correctly rounded. The others are within 2 units in the last place of the exact
 * result, for every argument. Zeros, infinities, NaNs and subnormal numbers are treated as by C's
 * expf() and its kin, but errno is never set. None of this holds under -ffast-math.
 */
#ifndef GPUARB_MATH_H
#define GPUARB_MATH_H

#include <stdint.h>

/* The first part of ln 2 has so few bits that its product with any exponent is exact. */
#define GPUARB_LN2_HIGH_ 0x1.62e4p-1F
#define GPUARB_LN2_LOW_ 0x1.7f7d1cp-20F

static inline uint32_t gpuarb_bits_(float x)
{
    uint32_t bits;

    __builtin_memcpy(&bits, &x, sizeof(bits));
    return bits;
}

static inline float gpuarb_from_bits_(uint32_t bits)
{
    float x;

    __builtin_memcpy(&x, &bits, sizeof(x));
    return x;
}

static inline float gpuarb_power_of_two_(int32_t exponent)
{
    return gpuarb_from_bits_((uint32_t)(exponent + 127) << 23);
}

/* __builtin_sqrtf() alone may call the C library, to set errno. */
static inline float gpuarb_sqrt(float x)
{
#if defined(__NVPTX__) || defined(__AMDGCN__)
    x = __builtin_elementwise_sqrt(x);
#elif defined(__x86_64__)
    __asm__("sqrtss %0, %0" : "+x"(x));
#elif defined(__aarch64__)
    __asm__("fsqrt %s0, %s0" : "+w"(x));
#else
    x = __builtin_sqrtf(x);
#endif
    return x;
}

/* With x = n ln 2 + r and |r| <= ln 2 / 2, the result is 2^n times a Taylor polynomial in r. */
static inline float gpuarb_exp(float x)
{
    float r, tail;
    int32_t n;

    if (!(x < 89))
        return x * __builtin_inff();
    if (x < -104)
        return 0;
    n = (int32_t)(x * 0x1.715476p0F + (x < 0 ? -0.5F : 0.5F));
    r = x - (float)n * GPUARB_LN2_HIGH_ - (float)n * GPUARB_LN2_LOW_;
    tail = 1.F / 24 + r * (1.F / 120 + r * (1.F / 720 + r * (1.F / 5040)));
    tail = r + r * r * (1.F / 2 + r * (1.F / 6 + r * tail));

    /* 2^n itself may be out of range when the result is not. */
    return (1 + tail) * gpuarb_power_of_two_(n / 2) * gpuarb_power_of_two_(n - n / 2);
}

/* With x = 2^n (1 + f) and 1 + f within a factor of sqrt(2) of 1, ln(1 + f) = 2 artanh(s). */
static inline float gpuarb_log(float x)
{
    const uint32_t root_of_half = 0x3f3504f3;
    int32_t n = -127;
    float f, s, z, tail;
    uint32_t shifted;

    if (x == 0)
        return -__builtin_inff();
    if (x < 0)
        return __builtin_nanf("");
    if (!(x < __builtin_inff()))
        return x;
    if (x < 0x1p-126F) {
        x *= 0x1p24F;
        n -= 24;
    }
    shifted = gpuarb_bits_(x) + (gpuarb_bits_(1) - root_of_half);
    n += (int32_t)(shifted >> 23);
    f = gpuarb_from_bits_((shifted & 0x7fffff) + root_of_half) - 1;
    s = f / (2 + f);
    z = s * s;
    tail = z * (2.F / 3 + z * (2.F / 5 + z * (2.F / 7 + z * (2.F / 9))));
    return (float)n * GPUARB_LN2_HIGH_ + (f - (s * (f - tail) - (float)n * GPUARB_LN2_LOW_));
}

/*
 * For a finite x of at least 1/2, returns r and sets *quarters so that x = quarters * pi/2 + r,
 * modulo a whole turn, with |r| <= pi/4. This is Payne and Hanek's method: x is multiplied, as an
 * integer, by only those bits of 2/pi that can affect the result.
 */
static inline float gpuarb_reduce_angle_(float x, uint32_t *quarters)
{
    static const uint32_t two_over_pi[] = { 0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                            0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab };
    const uint64_t quarter_pi = 0xc90fdaa2; /* times 2^32 */
    uint64_t mantissa = (gpuarb_bits_(x) & 0x7fffff) | 0x800000, window[3], product, distance;
    uint32_t first_bit = (gpuarb_bits_(x) >> 23) - 120;
    int is_below;
    float r;

    for (uint32_t i = 0; i < 3; i++) {
        const uint32_t *word = &two_over_pi[first_bit / 32 + i];

        window[i] = ((uint64_t)word[0] << 32 | word[1]) << first_bit % 32 >> 32;
    }
    /* This is x / (pi/2) modulo 4, with 62 bits after the point. */
    product = (mantissa * window[0] << 32) + mantissa * window[1] + (mantissa * window[2] >> 32);
    is_below = (int)(product >> 61 & 1);
    *quarters = (uint32_t)(product >> 62) + (uint32_t)is_below;
    distance = is_below ? -(product << 2) : product << 2;
    r = (float)((distance >> 32) * quarter_pi + ((distance & 0xffffffff) * quarter_pi >> 32));
    return r * (is_below ? -0x1p-63F : 0x1p-63F);
}

/* Returns the sine of |x| + quarters * pi/2, by Taylor polynomials. */
static inline float gpuarb_shifted_sine_(float x, uint32_t quarters)
{
    float r = __builtin_fabsf(x), z, y;
    uint32_t reduced = 0;

    if (!(r < __builtin_inff()))
        return __builtin_nanf("");
    if (r > 0x1.921fb6p-1F)
        r = gpuarb_reduce_angle_(r, &reduced);
    quarters += reduced;
    z = r * r;
    if (quarters & 1) {
        y = 1.F / 24 - z * (1.F / 720 - z * (1.F / 40320 - z * (1.F / 3628800)));
        y = 1 - z * (1.F / 2 - z * y);
    } else {
        y = r - r * z * (1.F / 6 - z * (1.F / 120 - z * (1.F / 5040 - z * (1.F / 362880))));
    }
    return quarters & 2 ? -y : y;
}

static inline float gpuarb_sin(float x)
{
    return gpuarb_shifted_sine_(x, gpuarb_bits_(x) >> 31 ? 2 : 0);
}

static inline float gpuarb_cos(float x)
{
    return gpuarb_shifted_sine_(x, 1);
}

/* Near 0 the form with e^2x would cancel, so Lambert's continued fraction takes its place. */
static inline float gpuarb_tanh(float x)
{
    float a = __builtin_fabsf(x), z = a * a, y;

    if (a < 0.7F)
        y = a - a * z * (315 + 14 * z) / (945 + z * (420 + 15 * z));
    else
        y = 1 - 2 / (gpuarb_exp(2 * a) + 1);
    return __builtin_copysignf(y, x);
}

#endif
