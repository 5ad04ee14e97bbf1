/*
 * Makes allocations, mappings and new descriptors fail at random. The linker's --wrap redirects a
 * program's own calls here, but not those of its shared libraries, so the sanitizers still work.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/*
 * If this variable names a file that holds a struct fault_injection, a program maps it at startup.
 */
#define FAULT_INJECTION_VARIABLE "GPUARB_TEST_FAULT_INJECTION"

struct fault_injection {
    atomic_uint odds; /* one call in `odds` fails; 0 turns injection off */
    _Atomic(uint64_t) calls;
    _Atomic(uint64_t) failures;
};

/* The settings and counters that this process uses, or NULL for no injection. */
extern struct fault_injection *injection;
