/* The CUDA or HIP library that the program has loaded. The gate never loads one itself. */
#pragma once

#include <stdatomic.h>

#include "client/common/gpu_runtime.h"

struct hooked_library {
    const char *file_prefix;   /* how the library's file name starts */
    struct hook *const *hooks; /* ends with NULL */
    const struct gpu_runtime *runtime;
    _Atomic(void *) handle; /* from dlopen() */
    atomic_bool ready;      /* the runtime's function pointers have been filled in */
};

extern struct hooked_library cuda_library, hip_library;

/*
 * The caller of these functions must not hold the gate's lock. They take the dynamic loader's lock,
 * which another thread may hold while it runs a constructor that launches a kernel.
 */

/* Whether the address is in any loaded file that has the library's name. */
bool library_contains(const struct hooked_library *library, const void *address);

/* Returns the library's own definition, or NULL if it has none or is not loaded. */
void *library_symbol(struct hooked_library *library, const char *symbol);

/* Returns the definition that the program would have been linked to without the gate, or NULL. */
void *library_next_symbol(struct hooked_library *library, const char *symbol);

/* Fills in the runtime's function pointers. If one is missing, warns once and returns false. */
bool library_bind(struct hooked_library *library);
