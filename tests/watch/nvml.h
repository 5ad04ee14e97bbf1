/* What the double of NVML reports. A test finds it by the symbol "nvml_double". */
#pragma once

#include "base/nvml_abi.h"

enum {
    LIST_COMPUTE,
    LIST_GRAPHICS,
    LIST_MPS,
    LISTS,
};

struct nvml_double {
    int init_result;
    const char *uuid; /* of its one device */
    struct {
        int result;
        unsigned count;
        struct nvml_process processes[300];
    } lists[LISTS];
};
