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
    uint32_t visits;       /* incremented by each block along y and z */
    uint32_t slice_blocks; /* the grid's x size in the launch or slice that ran the thread */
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

/* The state of the blocker kernel. It lives in host memory, and is zeroed at first. */
struct blocker {
    uint32_t begun;     /* how many blocks have started */
    uint32_t released;  /* set by the host to let the blocks end */
    uint32_t timed_out; /* a block gave up waiting */
};
