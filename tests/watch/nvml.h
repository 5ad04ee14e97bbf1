/*
 * The values that the test double of NVML reports. A test that has loaded the double finds this
 * struct by the symbol "nvml_double". To control the double in another process, a test names a file
 * in $NVML_DOUBLE that holds the struct, and maps that file.
 */
#pragma once

#include <stdatomic.h>

#include "base/nvml_abi.h"

#define NVML_DOUBLE_VARIABLE "NVML_DOUBLE"

enum {
    LIST_COMPUTE,
    LIST_GRAPHICS,
    LIST_MPS,
    LISTS,
};

struct nvml_double {
    int init_result;
    const char *uuid; /* the UUID of the only device; NULL matches any UUID */
    struct {
        int result;
        atomic_uint count;
        struct nvml_process processes[300];
    } lists[LISTS];
    struct {
        int result;
        atomic_uint count;
        struct nvml_use samples[16]; /* the double fills in their times */
        atomic_uint reads;           /* the number of requests for the samples */
    } use;
};
