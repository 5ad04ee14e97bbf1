/*
 * Runtimes find the driver's functions with dlsym(), which bypasses preloaded symbols, so the stub
 * replaces dlsym() and dlvsym() themselves. The real functions resolve RTLD_NEXT and RTLD_DEFAULT
 * relative to their return address, so every look-up that the gate does not answer must reach them
 * by a tail call; build.mk sets the flags for that.
 *
 * Another preloaded library may replace dlsym() too. The stub passes look-ups on to such a library
 * if it follows the stub. If it precedes the stub, it gets the stub's dlsym() when it asks dlvsym()
 * for the real one.
 */
#include <stdatomic.h>

#include "client/gate/stub/stub.h"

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

/* The stub looks this name up to see whether its dlsym() is called. */
#define PROBE_SYMBOL "gpuarb_stub_object"
static atomic_bool probe_arrived;

DEFINE_NEXT(dlsym)
DEFINE_NEXT(dlvsym)
DEFINE_NEXT(dladdr)

/* musl has no dlvsym(). */
void *gpuarb_stub_libc_dlsym(void *handle, const char *symbol)
{
    static _Atomic(void *) found;
    void *volatile address; /* volatile: no tail call */

    if (!found && next_dlvsym())
        found = next_dlvsym()(RTLD_NEXT, "dlsym", DLSYM_VERSION);
    address = (found ? AS_FUNCTION(dlsym_function *, found) : next_dlsym())(handle, symbol);
    return address;
}

void *gpuarb_stub_next_dlsym(void *handle, const char *symbol, const char *version)
{
    void *volatile address = /* volatile: no tail call */
        version ? next_dlvsym()(handle, symbol, version) : next_dlsym()(handle, symbol);

    return address;
}

/* The stub's export must not make a function seem to exist in a process that lacks it. */
static struct look_up look_up_without_gate(void *handle, const char *symbol)
{
    void *address;

    if (handle == RTLD_NEXT || !is_entry_point(symbol))
        return (struct look_up){ false };
    address = gpuarb_stub_next_dlsym(handle, symbol, NULL);
    if (address == loaded_objects_stub_symbol(symbol)) {
        address = entry_point_without_gate(symbol);
        address = address ? address : gpuarb_stub_libc_dlsym(RTLD_NEXT, symbol);
    }
    return (struct look_up){ true, address };
}

static __attribute__((noinline)) struct look_up look_up(void *handle, const char *symbol,
                                                        const char *version, const void *caller)
{
    __typeof__(&gpuarb_gate_look_up) ask_gate = NULL;

    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        examine_loads(handle);
    if (!is_cuda_name(symbol) && !is_entry_point(symbol))
        return (struct look_up){ false };
    if (any_driver_is_loaded())
        ask_gate = GATE_FUNCTION(gpuarb_gate_look_up);
    if (ask_gate)
        return ask_gate(handle, symbol, version, caller);
    return version ? (struct look_up){ false } : look_up_without_gate(handle, symbol);
}

EXPORTED void *dlsym(void *restrict handle, const char *restrict name)
{
    struct look_up result = look_up(handle, name, NULL, __builtin_return_address(0));

    if (names_equal(name, PROBE_SYMBOL))
        probe_arrived = true;
    if (result.answered || !next_dlsym())
        return result.address;
    return next_dlsym()(handle, name);
}

static __attribute__((noinline)) bool precedes_stub(const void *address)
{
    Dl_info owner, earlier;

    if (!next_dladdr()(address, &owner))
        return false;
    for (const struct link_map *object = gpuarb_stub_object(); (object = object->l_prev);)
        if (next_dladdr()(object->l_ld, &earlier) && earlier.dli_fbase == owner.dli_fbase)
            return true;
    return false;
}

EXPORTED void *dlvsym(void *restrict handle, const char *restrict name,
                      const char *restrict version)
{
    const void *caller = __builtin_return_address(0);
    struct look_up result = look_up(handle, name, version, caller);

    if (result.answered || !next_dlvsym())
        return result.address;
    if (names_equal(name, "dlsym") && !stub_stays_out() && precedes_stub(caller))
        return __extension__(void *) dlsym;
    return next_dlvsym()(handle, name, version);
}

/* A library that precedes the stub may have found libc's dlsym() by reading symbol tables. */
void check_that_look_ups_arrive(void)
{
    void *first = loaded_objects_earlier_symbol("dlsym");
    Dl_info owner;

    if (!first || probe_arrived || stub_stays_out())
        return;
    AS_FUNCTION(dlsym_function *, first)(RTLD_DEFAULT, PROBE_SYMBOL);
    if (!probe_arrived && next_dladdr()(first, &owner))
        report_bypass(BYPASS_DLSYM, owner.dli_fname);
}
