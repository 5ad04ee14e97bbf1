/* How the scenarios' kernels record when and where each block ran. */
#pragma once

#include <gpuarb_kernel.h>

#include "proto/scenario_kernels.h"

#define STAMPED (struct block_stamp *, stamps), (uint32_t, first_block)

#define BLOCK (first_block + gpuarb_block_index().x)
#define THREAD ((uint64_t)BLOCK * gpuarb_block_size().x + gpuarb_thread_index().x)

/*
 * Goes at the top of a kernel whose body takes this many passes. It adds a last pass, in which the
 * block's first thread records the end time, after all the other threads have finished.
 */
#define STAMP_BLOCK(passes)                                                                        \
    do {                                                                                           \
        if (gpuarb_pass() == (passes)) {                                                           \
            if (gpuarb_linear_thread() == 0)                                                       \
                stamps[BLOCK].end_ns = gpuarb_clock_ns();                                          \
            return;                                                                                \
        }                                                                                          \
        if (gpuarb_pass() == 0 && gpuarb_linear_thread() == 0) {                                   \
            stamps[BLOCK].start_ns = gpuarb_clock_ns();                                            \
            stamps[BLOCK].cu = gpuarb_cu();                                                        \
        }                                                                                          \
        gpuarb_another_pass();                                                                     \
    } while (0)
