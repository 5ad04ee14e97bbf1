/*
 * The CUDA or HIP library that the program has loaded. The gate never loads one itself. A program
 * may try several copies and unload those that fail, so the gate binds to a copy, and keeps that
 * copy loaded, only when the program first uses one of its streams.
 */
#pragma once

#include <stdatomic.h>

#include "client/common/gpu_runtime.h"

struct hooked_call;

struct hooked_library {
    const char *file_prefix;   /* how the library's file name starts */
    struct hook *const *hooks; /* ends with NULL */
    const struct gpu_runtime *runtime;
    bool (*is_initialized)(void); /* NULL where asking would initialise the library */

    /* These three are for CUDA alone. The guard is set at start-up, if the program is swappable. */
    bool (*knows)(const char *symbol); /* whether the gate knows what that export does to memory */
    bool (*retry)(struct hooked_call *call); /* whether to repeat a call that has failed */
    const struct call_guard *guard;

    _Atomic(unsigned (*)(void **)) get_context; /* cuCtxGetCurrent() once bound; NULL for HIP */

    atomic_uintptr_t preferred; /* the load address of the copy that library_reconsider() chose */
    atomic_uint changes;        /* how often that function has chosen a copy */
    _Atomic(void *) handle;     /* keeps the library loaded once it is bound */
    atomic_bool bound;          /* the runtime's function pointers are final */
};

extern struct hooked_library cuda_library, hip_library, nvml_library;
extern struct hooked_library bypass_library; /* has only `hooks`; see bypass.c */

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

/* Returns a number that changes whenever the results of the last two functions may have. */
uint64_t library_generation(const struct hooked_library *library);

/*
 * The program has looked up this address outside the copy that the gate follows. If the address is
 * in another copy, and the program has failed to initialise the first, the gate follows the other.
 */
void library_reconsider(struct hooked_library *library, const void *address);

/* Does library_locate() for a library that is not bound yet. */
int library_bind(struct hooked_library *library, struct gpu_stream *stream);

/* Binds the library if it works, for a call that has no stream. Returns whether it is bound. */
bool library_bind_if_working(struct hooked_library *library);

/* Calls the runtime's locate(). Returns -ENOSYS, after a warning, if a function is missing. */
static inline int library_locate(struct hooked_library *library, struct gpu_stream *stream)
{
    return library->bound ? stream->runtime->locate(stream) : library_bind(library, stream);
}
