/*
 * What `gpuarbctl scenario` and its kernels agree on. Every such kernel runs on a one-dimensional
 * grid and starts with two parameters: an array with a stamp for each block, and a uint32_t that it
 * adds to its block's index, which makes it sliceable.
 */
#pragma once

#include <stdint.h>

/* Times are on the device's clock. */
struct block_stamp {
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t cu;
};

enum {
    HUGE_KERNEL_ADDITIONS = 30000, /* in each repetition */
    BACKPROP_HIDDEN = 16,          /* hidden units, and also how many inputs a block takes */
};

#define BACKPROP_RATE 0.3f
#define BACKPROP_MOMENTUM 0.3f
