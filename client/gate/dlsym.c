/*
 * Runtimes find the driver's functions with dlsym(), which bypasses preloaded symbols, so the gate
 * replaces dlsym() itself. The real dlsym() resolves RTLD_NEXT and RTLD_DEFAULT relative to its
 * return address, so every look-up that the gate does not hook must reach it by a tail call;
 * build.mk sets the flags for that. Sanitizers call dlsym() before anything is initialised, so this
 * file must not depend on initialisation.
 */
#include "client/gate/dlsym.h"

#include <dlfcn.h>

#include "client/gate/gate.h"
#include "client/gate/hook.h"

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

static dlsym_function *next_dlsym(void)
{
    static _Atomic(void *) found;

    if (!found)
        found = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
    return AS_FUNCTION(dlsym_function *, found);
}

void *libc_dlsym(void *handle, const char *symbol)
{
    void *volatile address = next_dlsym()(handle, symbol); /* volatile: no tail call */

    return address;
}

static struct hook *hook_of_symbol(const char *symbol)
{
    if (symbol[0] == 'c' && symbol[1] == 'u')
        return hook_find(&cuda_library, symbol);
    if ((symbol[0] == 'h' && symbol[1] == 'i') ||
        (symbol[0] == '_' && symbol[1] == 'Z' && symbol[2] == '2'))
        return hook_find(&hip_library, symbol);
    return NULL;
}

/*
 * Some drivers are a thin library that forwards each call to a second library. The gate has already
 * paced a call by the time it is forwarded, so the driver's own look-ups bypass nothing.
 */
static bool is_drivers_look_up(const struct hook *hook, const void *caller)
{
    return gate_entered || library_contains(hook->library, caller);
}

static void *look_up_hooked(void *handle, struct hook *hook, const void *caller)
{
    void *address = libc_dlsym(handle, hook->symbol);

    if (!address)
        return NULL;

    /* The gate's own export must not make an absent function seem to exist. */
    if (address == hook_wrapper(hook) && !hook_real(hook))
        return libc_dlsym(RTLD_NEXT, hook->symbol);
    address = hook_substitute(hook, address);
    if (address != hook_wrapper(hook) && !is_drivers_look_up(hook, caller))
        hook_bypassed(hook, "in a second library");
    dlerror(); /* the caller must not see errors from the gate's own look-ups */
    return address;
}

EXPORTED void *dlsym(void *restrict handle, const char *restrict name)
{
    struct hook *hook = handle == RTLD_NEXT ? NULL : hook_of_symbol(name);

    if (hook)
        return look_up_hooked(handle, hook, __builtin_return_address(0));
    return next_dlsym()(handle, name);
}
