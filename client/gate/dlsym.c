/* What the program gets when it looks up one of a driver's functions. The stub asks this file. */
#include <dlfcn.h>

#include "client/gate/gate.h"
#include "client/gate/hook.h"
#include "client/gate/late_start.h"
#include "client/gate/loaded_object.h"

/*
 * Returns the hook that the look-up concerns, or NULL if the gate has no part in it. Some drivers
 * are a thin library that forwards each call to a second library. The gate has already paced a call
 * by the time it is forwarded, so the driver's own look-ups bypass nothing.
 */
static struct hook *hook_of_look_up(const char *symbol, const void *caller)
{
    struct hook *hook = hook_find(is_cuda_name(symbol) ? &cuda_library : &hip_library, symbol);

    hook = hook ? hook : hook_find(&nvml_library, symbol);
    return hook && !gate_entered && !library_contains(hook->library, caller) ? hook : NULL;
}

/*
 * RTLD_NEXT leads past the gate if the caller follows the stub. That is right only for a caller
 * that defines the function itself, and so is passing on a call that the gate has seen.
 */
static bool next_skips_gate(struct hook *hook, const void *caller)
{
    const struct link_map *object = loaded_object_at(caller);

    return object && loaded_object_follows_stub(object) &&
           !loaded_object_symbol(object, hook->symbol) && hook_real(hook);
}

/* Returns what the caller gets in place of an address that libc has found. */
static void *substitute(struct hook *hook, void *address)
{
    if (!address)
        return NULL;
    if (hook_is_at(hook, address))
        address = hook_wrapper(hook);

    /* The gate's own export must not make an absent function seem to exist. */
    if (address == hook_wrapper(hook) && !hook_real(hook))
        return gpuarb_stub_libc_dlsym(RTLD_NEXT, hook->symbol);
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
    void *answer = gpuarb_stub_next_dlsym(handle, hook->symbol, NULL);
    void *plain = gpuarb_stub_libc_dlsym(handle, hook->symbol), *address = substitute(hook, plain);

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
    void *address = handle == RTLD_NEXT ? NULL : gpuarb_stub_libc_dlsym(handle, symbol);

    if (!address || library_contains(&cuda_library, caller))
        return NULL;
    cuda_library.guard->note_caller(caller);
    if (!library_contains(&cuda_library, address) || cuda_library.knows(symbol))
        return NULL;
    return cuda_library.guard->wrap_unknown(symbol, address);
}

struct look_up gpuarb_gate_look_up(void *handle, const char *symbol, const char *version,
                                   const void *caller)
{
    struct hook *hook = hook_of_look_up(symbol, caller);
    void *guarded = NULL;

    if (!gate_entered)
        late_start_watch_drivers();
    if (cuda_library.guard && !version && is_cuda_name(symbol) && !gate_entered)
        guarded = look_up_guarded(handle, symbol, caller);
    if (guarded)
        return (struct look_up){ true, guarded };

    /* A library that precedes the stub and defines the function will pass its calls on. */
    if (!hook || (handle == RTLD_DEFAULT && !version && loaded_objects_earlier_symbol(symbol)))
        return (struct look_up){ false };
    if (handle == RTLD_NEXT && !next_skips_gate(hook, caller))
        return (struct look_up){ false };
    if (handle == RTLD_NEXT)
        return (struct look_up){ true, substitute(hook, hook_wrapper(hook)) };
    if (version)
        return (struct look_up){ true, substitute(
                                           hook, gpuarb_stub_next_dlsym(handle, symbol, version)) };
    return (struct look_up){ true, look_up_hooked(handle, hook) };
}
