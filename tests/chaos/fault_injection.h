/*
 * Makes allocations, mappings and new descriptors fail at random. The linker sends a program's own
 * calls here, but not its shared libraries', so it works under the sanitizers too.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Names a file that holds a struct fault_injection, for a program to obey from its start. */
#define FAULT_INJECTION_VARIABLE "GPUARB_TEST_FAULT_INJECTION"

struct fault_injection {
    atomic_uint odds; /* one call in so many fails; 0: none */
    _Atomic(uint64_t) calls;
    _Atomic(uint64_t) failures;
};

/* What this process obeys, or NULL. */
extern struct fault_injection *injection;
