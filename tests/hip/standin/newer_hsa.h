/* The parts of ROCr that HIP 6 and 7 use and that ROCr 5.2's headers lack. */
#pragma once

#include "tests/hip/standin/standin.h"

enum {
    SYSTEM_VIRTUAL_MEMORY = 0x205,
    AGENT_MEMORY_AVAILABLE = 0xa015,
    AGENT_TIMESTAMP_FREQUENCY = 0xa016,
    AGENT_COPY_ENGINES = 0xa10a,
    AGENT_DIES = 0xa111,
    AGENT_MEMORY_PROPERTIES = 0xa114,
    AGENT_SCRATCH_LIMIT_MAX = 0xa116,
    AGENT_SCRATCH_LIMIT = 0xa117,
};

/* Defines a function under another C name, so that it cannot conflict with a newer header. */
#define NEWER(name, ...)                                                                           \
    hsa_status_t newer_##name(__VA_ARGS__) __asm__(#name);                                         \
    hsa_status_t newer_##name(__VA_ARGS__)
