/* What the kernels of testing.c share with the tests that launch them. */
#pragma once

#include <stdint.h>

/* What one thread of record_indices saw. */
struct indices {
    uint32_t thread[3], block[3], block_size[3], grid_size[3];
};

/* What one thread of record_places saw. Zeroed at first. */
struct place {
    uint32_t block; /* along x, with the offset added */
    uint32_t thread;
    uint32_t visits;       /* one from each block along y and z */
    uint32_t slice_blocks; /* the grid's x in the launch that it was part of */
};

/* 24 bytes, with padding after tag. */
struct mixed_struct {
    uint8_t tag;
    uint64_t wide;
    float real;
    int32_t negative;
};

enum {
    MIXED_RESULTS = 10,
};

/* In host memory, zeroed at first. */
struct blocker {
    uint32_t begun;     /* blocks that have arrived */
    uint32_t released;  /* the host sets it */
    uint32_t timed_out; /* a block gave up waiting */
};
