/*
 * Converts the block stamps that built-in kernels write. Times become relative to the start of the
 * run, and hardware ids become the CU numbers that masks use.
 */
#pragma once

#include "client/lab/scenario/message.h"
#include "client/lab/scenario/run_context.h"

enum {
    HARDWARE_IDS = 1 << 12, /* the number of values that gpuarb_cu() can return on AMD */
};

/*
 * The whole run shares one converter, so that the blocks of all instances line up. Zero-initialise
 * it.
 */
struct block_converter {
    struct gpu_clock clock;
    struct cu_set numbered;
    uint16_t number_of[HARDWARE_IDS]; /* CU number plus 1; 0: not seen yet */
};

void blocks_convert(struct block_converter *converter, const struct run_context *context,
                    const struct scenario_entry *entry, struct iteration *iteration);
