/*
 * Runtimes find the driver's functions with dlsym(), which bypasses preloaded symbols, so the gate
 * replaces dlsym() and dlvsym() themselves. The real functions resolve RTLD_NEXT and RTLD_DEFAULT
 * relative to their return address, so every look-up that the gate does not hook must reach them by
 * a tail call; build.mk sets the flags for that. Sanitizers call both before anything is
 * initialised, so this file must not depend on initialisation.
 *
 * Another preloaded library may replace dlsym() too. The gate passes look-ups on to such a library
 * if it follows the gate. If it precedes the gate, it gets the gate's dlsym() when it asks dlvsym()
 * for the real one.
 */
#include "client/gate/dlsym.h"

#include <dlfcn.h>

#include "client/common/lease_client.h"
#include "client/gate/gate.h"
#include "client/gate/hook.h"
#include "client/gate/loaded_object.h"
#include "client/gate/settings.h"

/*
 * The oldest version of dlsym(), which every glibc has. Trying several is unsafe: a failed look-up
 * calls malloc(), and malloc() may be the function that is being looked up.
 */
#if defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define DLSYM_VERSION "GLIBC_2.17"
#else
#define DLSYM_VERSION "GLIBC_2.34"
#endif

typedef void *dlsym_function(void *handle, const char *symbol);
typedef void *dlvsym_function(void *handle, const char *symbol, const char *version);

/* The gate looks this name up to see whether its dlsym() is called. */
#define PROBE_SYMBOL GATE_LEASE_HOOK
static atomic_bool probe_arrived;

static dlvsym_function *next_dlvsym(void)
{
    static _Atomic(void *) found;

    if (!found)
        found = loaded_objects_next_symbol("dlvsym");
    return AS_FUNCTION(dlvsym_function *, found);
}

void *libc_dlsym(void *handle, const char *symbol)
{
    static _Atomic(void *) found;
    void *volatile address; /* volatile: no tail call */

    if (!found)
        found = next_dlvsym()(RTLD_NEXT, "dlsym", DLSYM_VERSION);
    address = AS_FUNCTION(dlsym_function *, found)(handle, symbol);
    return address;
}

static dlsym_function *next_dlsym(void)
{
    static _Atomic(void *) found;

    if (!found)
        found = libc_dlsym(RTLD_NEXT, "dlsym");
    return AS_FUNCTION(dlsym_function *, found);
}

/*
 * Returns the hook that the look-up concerns, or NULL if the gate has no part in it. Some drivers
 * are a thin library that forwards each call to a second library. The gate has already paced a call
 * by the time it is forwarded, so the driver's own look-ups bypass nothing.
 */
static struct hook *hook_of_look_up(const char *symbol, const void *caller)
{
    struct hook *hook = NULL;

    if (is_cuda_name(symbol))
        hook = hook_find(&cuda_library, symbol);
    else if ((symbol[0] == 'h' && symbol[1] == 'i') ||
             (symbol[0] == '_' && symbol[1] == 'Z' && symbol[2] == '2'))
        hook = hook_find(&hip_library, symbol);
    else if (symbol[0] == 'n' && symbol[1] == 'v' && symbol[2] == 'm')
        hook = hook_find(&nvml_library, symbol);
    return hook && !gate_entered && !library_contains(hook->library, caller) ? hook : NULL;
}

/*
 * RTLD_NEXT leads past the gate if the caller follows the gate. That is right only for a caller
 * that defines the function itself, and so is passing on a call that the gate has seen.
 */
static bool next_skips_gate(struct hook *hook, const void *caller)
{
    const struct link_map *object = loaded_object_at(caller);

    return object && loaded_object_follows_gate(object) &&
           !loaded_object_symbol(object, hook->symbol) && hook_real(hook);
}

/* Returns what the caller gets in place of an address that libc has found. */
static void *substitute(struct hook *hook, void *address)
{
    if (!address)
        return NULL;

    /* The gate's own export must not make an absent function seem to exist. */
    if (address == hook_wrapper(hook) && !hook_real(hook))
        return libc_dlsym(RTLD_NEXT, hook->symbol);
    if (address != hook_wrapper(hook) && hook_substitute(hook, address) == address)
        library_reconsider(hook->library, address);
    address = hook_substitute(hook, address);
    if (address != hook_wrapper(hook))
        hook_bypassed(hook, "in a second library");
    dlerror(); /* the caller must not see errors from the gate's own look-ups */
    return address;
}

static void *look_up_hooked(void *handle, struct hook *hook)
{
    void *answer = next_dlsym()(handle, hook->symbol);
    void *plain = libc_dlsym(handle, hook->symbol), *address = substitute(hook, plain);

    if (answer == plain)
        return address;
    if (!answer || address != hook_wrapper(hook))
        return answer;
    hook_chain(hook, answer);
    return address;
}

/* Returns what stands in for an entry point that the gate does not know, or NULL for any other. */
static void *look_up_guarded(void *handle, const char *symbol, const void *caller)
{
    void *address = handle == RTLD_NEXT ? NULL : libc_dlsym(handle, symbol);

    if (!address || library_contains(&cuda_library, caller))
        return NULL;
    cuda_library.guard->note_caller(caller);
    if (!library_contains(&cuda_library, address) || cuda_library.knows(symbol))
        return NULL;
    return cuda_library.guard->wrap_unknown(symbol, address);
}

EXPORTED void *dlsym(void *restrict handle, const char *restrict name)
{
    const void *caller = __builtin_return_address(0);
    struct hook *hook = hook_of_look_up(name, caller);

    if (names_equal(name, PROBE_SYMBOL))
        probe_arrived = true;
    if (cuda_library.guard && is_cuda_name(name) && !gate_entered) {
        void *stub = look_up_guarded(handle, name, caller);

        if (stub)
            return stub;
    }
    if (hook && handle == RTLD_DEFAULT && loaded_objects_earlier_symbol(name))
        hook = NULL; /* that library will pass its calls on to the gate */
    if (hook && handle != RTLD_NEXT)
        return look_up_hooked(handle, hook);
    if (hook && next_skips_gate(hook, caller))
        return substitute(hook, hook_wrapper(hook));
    return next_dlsym()(handle, name);
}

EXPORTED void *dlvsym(void *restrict handle, const char *restrict name,
                      const char *restrict version)
{
    const void *caller = __builtin_return_address(0);
    struct hook *hook = hook_of_look_up(name, caller);

    if (hook && handle != RTLD_NEXT)
        return substitute(hook, next_dlvsym()(handle, name, version));
    if (hook && next_skips_gate(hook, caller))
        return substitute(hook, hook_wrapper(hook));
    if (names_equal(name, "dlsym") && !loaded_object_follows_gate(loaded_object_at(caller)))
        return __extension__(void *) dlsym;
    return next_dlvsym()(handle, name, version);
}

/*
 * A library that precedes the gate may have found libc's dlsym() by reading symbol tables. The gate
 * would then never be called, so it has to find that out now.
 */
__attribute__((constructor)) static void check_that_look_ups_arrive(void)
{
    void *first = loaded_objects_earlier_symbol("dlsym");
    struct reason why;
    Dl_info owner;

    if (!first)
        return;
    AS_FUNCTION(dlsym_function *, first)(RTLD_DEFAULT, PROBE_SYMBOL);
    if (probe_arrived || !dladdr(first, &owner))
        return;
    reason_set(&why,
               "%s replaces dlsym() and bypasses the gate, so it must follow the gate in "
               "$LD_PRELOAD",
               owner.dli_fname);
    gate_lacks_control(&why);
}
