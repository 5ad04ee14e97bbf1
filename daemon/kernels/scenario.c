/* The kernels of the workloads in client/lab/scenario. */
#include "daemon/kernels/stamp.h"

/* A block's first thread polls the clock. The others stay resident by waiting for the last pass. */
GPUARB_KERNEL(scenario_timer_spin, STAMPED, (uint64_t, ns))
{
    STAMP_BLOCK(1);
    if (gpuarb_linear_thread() == 0)
        for (uint64_t start = gpuarb_clock_ns(); gpuarb_clock_ns() - start < ns;)
            continue;
}

/* All of a block's threads come to the same sum. */
GPUARB_KERNEL(scenario_counter_spin, STAMPED, (uint64_t *, sums), (uint64_t, count))
{
    uint64_t sum = 0, divisor = BLOCK ? BLOCK : 1;

    STAMP_BLOCK(1);
    for (uint64_t i = 0; i < count; i++)
        sum += i % divisor;
    sums[BLOCK] = sum;
}

GPUARB_KERNEL(scenario_mandelbrot, STAMPED, (uint8_t *, escaped), (uint32_t, width),
              (uint32_t, rounds))
{
    uint64_t pixel = THREAD, row = pixel / width, column = pixel % width;
    double c_real = 4.0 * (double)column / width - 2, c_imaginary = 4.0 * (double)row / width - 2;
    double real = c_real, imaginary = c_imaginary;
    uint32_t round = 0;

    STAMP_BLOCK(1);
    if (row >= width)
        return;
    for (; round < rounds && real * real + imaginary * imaginary <= 4; round++) {
        double next_real = real * real - imaginary * imaginary + c_real;

        imaginary = 2 * real * imaginary + c_imaginary;
        real = next_real;
    }
    escaped[pixel] = round < rounds;
}

/* A block computes one tile of the product. Tiles are numbered row by row. */
GPUARB_KERNEL(scenario_matrix_multiply, STAMPED, (float *, product), (const float *, a),
              (const float *, b), (uint32_t, width))
{
    struct gpuarb_dim3 tile = gpuarb_block_size(), thread = gpuarb_thread_index();
    uint32_t tiles_across = (width + tile.x - 1) / tile.x;
    uint64_t row = BLOCK / tiles_across * tile.y + thread.y;
    uint64_t column = BLOCK % tiles_across * tile.x + thread.x;
    float sum = 0;

    STAMP_BLOCK(1);
    if (row >= width || column >= width)
        return;
    for (uint64_t i = 0; i < width; i++)
        sum += a[row * width + i] * b[i * width + column];
    product[row * width + column] = sum;
}

GPUARB_KERNEL(scenario_vector_add, STAMPED, (float *, sum), (const float *, a), (const float *, b),
              (uint64_t, length), (uint64_t, threads))
{
    STAMP_BLOCK(1);
    for (uint64_t i = THREAD; i < length; i += threads)
        sum[i] = a[i] + b[i];
}

GPUARB_KERNEL(scenario_copy_words, STAMPED, (uint64_t *, to), (const uint64_t *, from),
              (uint64_t, words))
{
    STAMP_BLOCK(1);
    if (THREAD < words)
        to[THREAD] = from[THREAD];
}

GPUARB_KERNEL(scenario_random_walk, STAMPED, (uint64_t *, ends), (const uint64_t *, links),
              (uint64_t, length), (uint32_t, steps))
{
    uint64_t at = THREAD % length;

    STAMP_BLOCK(1);
    for (uint32_t i = 0; i < steps; i++)
        at = links[at];
    ends[THREAD] = at;
}

/* Back-propagation. A block is a square of threads: x is the hidden unit, and y the input. */

GPUARB_KERNEL(scenario_layer_forward, STAMPED, (float *, partial_sums), (const float *, inputs),
              (const float *, weights))
{
    uint32_t unit = gpuarb_thread_index().x, row = gpuarb_thread_index().y;
    uint32_t input = BLOCK * BACKPROP_HIDDEN + row;
    float *terms = gpuarb_shared(), sum = 0;

    STAMP_BLOCK(2);
    if (gpuarb_pass() == 0) {
        terms[row * BACKPROP_HIDDEN + unit] =
            inputs[input] * weights[input * BACKPROP_HIDDEN + unit];
    } else if (row == 0) {
        for (uint32_t i = 0; i < BACKPROP_HIDDEN; i++)
            sum += terms[i * BACKPROP_HIDDEN + unit];
        partial_sums[BLOCK * BACKPROP_HIDDEN + unit] = sum;
    }
}

GPUARB_KERNEL(scenario_adjust_weights, STAMPED, (float *, weights), (float *, changes),
              (const float *, inputs), (const float *, deltas))
{
    uint32_t unit = gpuarb_thread_index().x;
    uint32_t input = BLOCK * BACKPROP_HIDDEN + gpuarb_thread_index().y;
    uint32_t at = input * BACKPROP_HIDDEN + unit;

    STAMP_BLOCK(1);
    changes[at] = BACKPROP_RATE * deltas[unit] * inputs[input] + BACKPROP_MOMENTUM * changes[at];
    weights[at] += changes[at];
}

/* Gaussian elimination. Each row of the system ends with its right-hand side. */

GPUARB_KERNEL(scenario_find_multipliers, STAMPED, (float *, multipliers), (const float *, system),
              (uint32_t, size), (uint32_t, pivot))
{
    uint64_t row = THREAD, stride = size + 1;

    STAMP_BLOCK(1);
    if (row > pivot && row < size)
        multipliers[row] = system[row * stride + pivot] / system[pivot * stride + pivot];
}

/* A block takes a row, and a thread one of the columns after the first. */
GPUARB_KERNEL(scenario_eliminate, STAMPED, (float *, system), (const float *, multipliers),
              (uint32_t, size), (uint32_t, pivot))
{
    uint32_t row = BLOCK, column = gpuarb_thread_index().x + 1, stride = size + 1;

    STAMP_BLOCK(1);
    if (row > pivot && column > pivot)
        system[row * stride + column] -= multipliers[row] * system[pivot * stride + column];
}

/* The reversible 5/3 wavelet transform of JPEG 2000. */

GPUARB_KERNEL(scenario_split_channels, STAMPED, (int32_t *, planes), (const uint8_t *, image),
              (uint32_t, pixels))
{
    STAMP_BLOCK(1);
    for (uint64_t channel = 0; channel < 3 && THREAD < pixels; channel++)
        planes[channel * pixels + THREAD] = image[3 * THREAD + channel] - 128;
}

/* The signal is extended past each end by reflection. */
static inline __attribute__((always_inline)) int32_t reflect(int32_t i, int32_t size)
{
    int32_t distance = i < 0 ? -i : i;

    return distance < size ? distance : 2 * (size - 1) - distance;
}

/* The coefficient at the middle of five samples: a detail at an odd place, else an average. */
static inline __attribute__((always_inline)) int32_t lift(const int32_t samples[5], int32_t place)
{
    int32_t before = samples[1] - ((samples[0] + samples[2]) >> 1);
    int32_t after = samples[3] - ((samples[2] + samples[4]) >> 1);

    if (place % 2)
        return samples[2] - ((samples[1] + samples[3]) >> 1);
    return samples[2] + ((before + after + 2) >> 2);
}

/* Columns are transformed first, then rows. */
static inline __attribute__((always_inline)) int32_t coefficient_at(const int32_t *plane,
                                                                    int32_t size, int32_t x,
                                                                    int32_t y)
{
    int32_t row[5], column[5];

    for (int32_t i = 0; i < 5; i++) {
        for (int32_t j = 0; j < 5; j++)
            column[j] = plane[reflect(y + j - 2, size) * size + reflect(x + i - 2, size)];
        row[i] = lift(column, y);
    }
    return lift(row, x);
}

/*
 * One level. The four bands go to the quarters of a square in bands, and the averages also to
 * next_plane. A block takes a strip of rows, with a thread for each of some of its columns.
 */
GPUARB_KERNEL(scenario_wavelet, STAMPED, (int32_t *, bands), (int32_t *, next_plane),
              (const int32_t *, plane), (int32_t, size), (int32_t, stride), (int32_t, strip_rows))
{
    uint32_t threads = gpuarb_block_size().x, across = ((uint32_t)size + threads - 1) / threads;
    int32_t x = (int32_t)(BLOCK % across * threads + gpuarb_thread_index().x);
    int32_t top = (int32_t)(BLOCK / across) * strip_rows, half = size / 2;

    STAMP_BLOCK(1);
    for (int32_t y = top; x < size && y < size && y < top + strip_rows; y++) {
        int32_t value = coefficient_at(plane, size, x, y);

        bands[(y % 2 * half + y / 2) * stride + x % 2 * half + x / 2] = value;
        if (x % 2 == 0 && y % 2 == 0)
            next_plane[y / 2 * half + x / 2] = value;
    }
}

/* Naive systematic resampling: each particle scans the cumulative weights from the start. */
GPUARB_KERNEL(scenario_resample, STAMPED, (double *, chosen), (const double *, places),
              (const double *, cumulative), (const double *, thresholds), (uint32_t, count))
{
    uint64_t particle = THREAD, parent = 0;

    STAMP_BLOCK(1);
    if (particle >= count)
        return;
    while (parent < count - 1 && cumulative[parent] < thresholds[particle])
        parent++;
    chosen[2 * particle] = places[2 * parent];
    chosen[2 * particle + 1] = places[2 * parent + 1];
}
