/*
 * Makes allocations, mappings and new descriptors fail at random. The linker sends a program's own
 * calls here, but not its shared libraries', so it works under the sanitizers too.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Names a file that holds a struct shortage, for a program to obey from its start. */
#define SHORTAGE_VARIABLE "GPUARB_TEST_SHORTAGE"

struct shortage {
    atomic_uint odds; /* one call in so many fails; 0: none */
    _Atomic(uint64_t) calls;
    _Atomic(uint64_t) failures;
};

/* What this process obeys, or NULL. */
extern struct shortage *shortage;
