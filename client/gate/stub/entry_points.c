/*
 * The loader binds a program's calls to these functions, since the stub precedes the driver. The
 * first call of each finds the gate's function of that name, and later calls only jump there.
 */
#include "client/common/gpu_runtime.h"
#include "client/common/lease_client.h"
#include "client/gate/cuda_hooks.h"
#include "client/gate/hip_hooks.h"
#include "client/gate/stub/stub.h"

DEFINE_NEXT(dlopen)

/*
 * An entry point passes on every register that can hold an integer argument. It ends in a tail
 * call, which leaves the other arguments where they are on the stack. No hooked function has a
 * floating-point parameter.
 */
#if defined(__x86_64__)
#define REGISTERS(X) X(a), X(b), X(c), X(d), X(e), X(f)
#else
#define REGISTERS(X) X(a), X(b), X(c), X(d), X(e), X(f), X(g), X(h)
#endif
#define PARAMETER(name) uintptr_t name
#define ARGUMENT(name) name

typedef unsigned entry_point(REGISTERS(PARAMETER));

bool is_entry_point(const char *symbol)
{
    return is_driver_name(symbol) && loaded_object_symbol(gpuarb_stub_object(), symbol);
}

struct definition_search {
    const char *symbol;
    bool past_stub;
    void *address;
    const char *file;
};

static int find_definition(struct dl_phdr_info *info, size_t size, void *data)
{
    struct definition_search *search = data;
    const struct link_map object = loaded_object_from(info);

    (void)size;
    if (search->past_stub && !loaded_object_symbol(&object, GATE_LEASE_HOOK))
        search->address = loaded_object_symbol(&object, search->symbol);
    search->past_stub |= object.l_ld == gpuarb_stub_object()->l_ld;
    search->file = info->dlpi_name;
    return search->address != NULL;
}

void *entry_point_without_gate(const char *symbol)
{
    struct definition_search search = { .symbol = symbol };

    dl_iterate_phdr(find_definition, &search);
    return search.address;
}

/* Like entry_point_without_gate(), but the address stays valid for good. */
static void *pin_definition(const char *symbol)
{
    struct definition_search search = { .symbol = symbol };

    if (dl_iterate_phdr(find_definition, &search) && next_dlopen())
        next_dlopen()(search.file, RTLD_LAZY | RTLD_NOLOAD);
    return search.address;
}

static unsigned fail_without_driver(REGISTERS(__attribute__((unused)) PARAMETER))
{
    return RESULT_NOT_INITIALIZED;
}

/* With no driver, the function may be that of a library which is about to load the driver. */
static __attribute__((noinline, cold)) entry_point *resolve(_Atomic(void *) *target,
                                                            const char *symbol)
{
    void *address;

    if (any_driver_is_loaded()) {
        address = gate_symbol(symbol);
        *target = address = address ? address : pin_definition(symbol);
    } else {
        address = entry_point_without_gate(symbol);
    }
    return address ? AS_FUNCTION(entry_point *, address) : fail_without_driver;
}

#define DEFINE_ENTRY_POINT(symbol, ...)                                                            \
    EXPORTED entry_point symbol;                                                                   \
    unsigned symbol(REGISTERS(PARAMETER))                                                          \
    {                                                                                              \
        static _Atomic(void *) target;                                                             \
        entry_point *known = AS_FUNCTION(entry_point *, target);                                   \
                                                                                                   \
        return (known ? known : resolve(&target, #symbol))(REGISTERS(ARGUMENT));                   \
    }

CUDA_HOOKS(DEFINE_ENTRY_POINT)
HIP_HOOKS(DEFINE_ENTRY_POINT) /* NOLINT(bugprone-reserved-identifier): two have C++'s names */
DEFINE_ENTRY_POINT(cuInit, )
DEFINE_ENTRY_POINT(cuGetProcAddress, )
DEFINE_ENTRY_POINT(cuGetProcAddress_v2, )
DEFINE_ENTRY_POINT(hipGetProcAddress, )
DEFINE_ENTRY_POINT(hipGetDriverEntryPoint, )
DEFINE_ENTRY_POINT(hipGetDriverEntryPoint_spt, )
DEFINE_ENTRY_POINT(nvmlDeviceGetMemoryInfo, )
DEFINE_ENTRY_POINT(nvmlDeviceGetMemoryInfo_v2, )

/* A lease may begin before the program loads a driver, so these hooks load the gate in any case. */

EXPORTED gate_lease_hook gpuarb_gate_lease;

bool gpuarb_gate_lease(uint32_t layout, struct lease_client *client, const char *uuid, bool open)
{
    gate_lease_hook *hook = GATE_FUNCTION(gpuarb_gate_lease);

    return hook && hook(layout, client, uuid, open);
}

EXPORTED gate_stream_hook gpuarb_gate_stream;

void gpuarb_gate_stream(const struct lease_client *client, void *handle, uintptr_t thread)
{
    gate_stream_hook *hook = GATE_FUNCTION(gpuarb_gate_stream);

    if (hook)
        hook(client, handle, thread);
}

EXPORTED gate_pending_hook gpuarb_gate_pending;

void gpuarb_gate_pending(const struct lease_client *client, bool pending)
{
    gate_pending_hook *hook = GATE_FUNCTION(gpuarb_gate_pending);

    if (hook)
        hook(client, pending);
}

EXPORTED gate_cover_hook gpuarb_gate_cover;

void gpuarb_gate_cover(const char *uuid, bool covers)
{
    gate_cover_hook *hook = GATE_FUNCTION(gpuarb_gate_cover);

    if (hook)
        hook(uuid, covers);
}
