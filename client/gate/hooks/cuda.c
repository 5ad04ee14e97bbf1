/* Hooks on the CUDA driver API, through which the runtime API and NVIDIA's libraries all pass. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "client/gate/cuda_hooks.h"
#include "client/gate/hook.h"
#include "client/gate/late_start.h"
#include "client/gate/memory/room.h"
#include "client/gate/swap/steps.h"

static struct hooked_call extended_call(const struct cuda_launch_config *config,
                                        CUfunction function)
{
    if (!config)
        return plain_call(CALL_PASS, NULL);
    return launch_call(LAUNCH_EXTENDED, function,
                       extent_of(config->grid[0], config->grid[1], config->grid[2]),
                       extent_of(config->block[0], config->block[1], config->block[2]),
                       config->shared_bytes, config->stream);
}

static struct hooked_call copy_2d_call(const struct cuda_copy_2d *box, CUstream stream,
                                       unsigned flags)
{
    return copy_call(0, 0, box ? box->width_bytes * box->height : 0, stream, flags);
}

static struct hooked_call copy_3d_call(const void *plain_or_peer, CUstream stream, unsigned flags)
{
    const struct cuda_copy_3d *box = plain_or_peer;

    return copy_call(0, 0, box ? box->width_bytes * box->height * box->depth : 0, stream, flags);
}

#define DEFINE_CUDA_HOOK(...) DEFINE_HOOK(cuda_library, __VA_ARGS__)
CUDA_HOOKS(DEFINE_CUDA_HOOK)

DECLARE_HOOK(cuda_library, cuInit, cuInit, 2000, false, (unsigned flags))

/* This hook only makes sure that the gate is there before the driver creates anything. */
CUresult cuInit(unsigned flags)
{
    bool nested;
    void *real;
    CUresult result;

    late_start_watch_drivers();
    real = hook_begin_look_up(&cuInit_hook, &nested);
    if (!real)
        return RESULT_NOT_INITIALIZED;
    result = AS_FUNCTION(__typeof__(&cuInit), real)(flags);
    hook_end_look_up(nested);
    return result;
}

/* cuGetProcAddress() */

DECLARE_HOOK(cuda_library, cuGetProcAddress, cuGetProcAddress, 11030, false,
             (const char *name, void **address, int version, uint64_t flags))
DECLARE_HOOK(cuda_library, cuGetProcAddress_v2, cuGetProcAddress, 12000, false,
             (const char *name, void **address, int version, uint64_t flags, unsigned *status))

static struct hook *const hooks[] = {
    &cuInit_hook,
    &cuGetProcAddress_hook,
    &cuGetProcAddress_v2_hook,
    CUDA_HOOKS(LIST_HOOK) NULL,
};

/* Calls the first version of cuGetProcAddress(), which every driver with the second also has. */
static CUresult ask_driver(const char *name, void **address, int version, uint64_t flags)
{
    bool nested;
    void *real = hook_begin_look_up(&cuGetProcAddress_hook, &nested);
    CUresult result;

    if (!real)
        return RESULT_NOT_INITIALIZED;
    result = AS_FUNCTION(__typeof__(&cuGetProcAddress), real)(name, address, version, flags);
    hook_end_look_up(nested);
    return result;
}

static bool driver_gives(const void *address, const char *name, int version, uint64_t flags)
{
    void *other;

    return ask_driver(name, &other, version, flags) == CUDA_SUCCESS && other == address;
}

static struct hook *hook_for(const char *name, int version, bool per_thread)
{
    struct hook *best = NULL;

    for (struct hook *const *hook = hooks; *hook; hook++)
        if ((*hook)->per_thread == per_thread && (*hook)->since <= version &&
            (!best || (*hook)->since > best->since) && strcmp((*hook)->name, name) == 0)
            best = *hook;
    return best;
}

/*
 * Returns the hook that should replace an address from the driver. Two more look-ups show whether
 * that address is a version newer than the gate knows, and whether it is the variant for per-thread
 * streams.
 */
static void *substitute(void *address, const char *name, int version, uint64_t flags)
{
    const struct call_guard *guard = cuda_library.guard;
    struct hook *hook, *twin;
    int known;

    if (!address || gate_entered)
        return address;
    hook = hook_for(name, version, false);
    known = MAX(CUDA_NEWEST_KNOWN, hook ? hook->since : 0);
    if ((hook || guard) && version > known && !driver_gives(address, name, known, flags)) {
        if (hook)
            hook_bypassed(hook, "as this version of CUDA has it");
        return guard ? guard->wrap_unknown(name, address) : address;
    }
    if (!hook)
        return address;
    twin = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? hook_for(name, version, true)
                                                                 : NULL;
    if (twin && !driver_gives(address, name, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM))
        hook = twin;
    if (!library_contains(&cuda_library, address))
        hook_chain(hook, address);
    return hook_real(hook) ? hook_wrapper(hook) : address;
}

CUresult cuGetProcAddress(const char *name, void **address, int version, uint64_t flags)
{
    CUresult result = ask_driver(name, address, version, flags);

    if (result == CUDA_SUCCESS)
        *address = substitute(*address, name, version, flags);
    return result;
}

CUresult cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t flags,
                             unsigned *status)
{
    bool nested;
    void *real = hook_begin_look_up(&cuGetProcAddress_v2_hook, &nested);
    CUresult result;

    if (!real)
        return RESULT_NOT_INITIALIZED;
    result =
        AS_FUNCTION(__typeof__(&cuGetProcAddress_v2), real)(name, address, version, flags, status);
    hook_end_look_up(nested);
    if (result == CUDA_SUCCESS)
        *address = substitute(*address, name, version, flags);
    return result;
}

/*
 * An export is unknown if it is an unhooked version of a hooked function, or newer than the gate. A
 * driver that is no newer than the gate refuses to be asked about the gate's version.
 */
static bool knows(const char *symbol)
{
    void *get_version = library_symbol(&cuda_library, "cuDriverGetVersion"), *address = NULL;
    int version = 0;
    char name[96];

    if (hook_find(&cuda_library, symbol))
        return true;
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(symbol, "_"), symbol);
    if (hook_for(name, INT_MAX, false))
        return false;
    if (get_version)
        AS_FUNCTION(CUresult(*)(int *), get_version)(&version);
    return version <= CUDA_NEWEST_KNOWN ||
           (ask_driver(name, &address, CUDA_NEWEST_KNOWN, 0) == CUDA_SUCCESS && address);
}

static bool is_initialized(void)
{
    void *get_current = library_symbol(&cuda_library, "cuCtxGetCurrent");
    CUcontext context;

    return get_current &&
           AS_FUNCTION(CUresult(*)(CUcontext *), get_current)(&context) == CUDA_SUCCESS;
}

struct hooked_library cuda_library = { .file_prefix = CUDA_FILE_PREFIX,
                                       .hooks = hooks,
                                       .runtime = &gpu_runtime_cuda,
                                       .is_initialized = is_initialized,
                                       .knows = knows,
                                       .retry = room_retry };
